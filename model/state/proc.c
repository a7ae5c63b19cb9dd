#include "model/state/proc.h"

#include <string.h>

struct gmd_process_gpu *gmd_proc_find_gpu(const struct gmd_proc *proc, const char *uuid)
{
    for (size_t i = 0; i < proc->gpus.n; i++)
        if (strcmp(proc->gpus.items[i]->uuid, uuid) == 0)
            return proc->gpus.items[i];
    return NULL;
}

struct gmd_space_account *gmd_proc_find_space(const struct gmd_proc *proc, uint32_t gpu,
                                              Gmd__Space space)
{
    if (gmd_space_is_on_gpu(space))
        return &proc->defined.gpus.items[gpu - 1]->spaces[space];
    return (struct gmd_space_account *)(space == GMD__SPACE__SPACE_PINNED ? &proc->ledger.pinned
                                                                          : &proc->ledger.host);
}

struct gmd_space_account *gmd_proc_space(const struct gmd_proc *proc, size_t index)
{
    if (index < 2)
        return (struct gmd_space_account *)(index == 0 ? &proc->ledger.pinned : &proc->ledger.host);
    index -= 2;
    if (index / GMD_N_SPACES >= proc->gpus.n)
        return NULL;
    return &proc->gpus.items[index / GMD_N_SPACES]->spaces[index % GMD_N_SPACES];
}

const struct gmd_proc_symbol *gmd_proc_symbol(const struct gmd_proc *proc, uint32_t module,
                                              uint64_t address)
{
    struct gmd_proc_symbol **found = gmd_map_find(&proc->symbols, gmd_symbol_key(module, address));
    return found && (*found)->module == module && (*found)->address == address ? *found : NULL;
}
