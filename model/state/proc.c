#include "model/state/proc.h"

#include <string.h>

#include "common/common.h"

#define TOTALS_LOG_DIVISOR 4U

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

bool gmd_space_is_view(const struct gmd_proc *proc, const struct gmd_space_account *space)
{
    for (size_t i = 0; i < proc->gpus.n; i++)
        for (Gmd__Space which = 0; which < GMD_N_SPACES; which++)
            if (space == &proc->gpus.items[i]->spaces[which])
                return which == GMD__SPACE__SPACE_FOOTPRINT || gmd_space_is_in_allocator(which);
    return false;
}

size_t gmd_space_log_share(const struct gmd_proc *proc, const struct gmd_space_account *space,
                           size_t n_changes)
{
    size_t n_logs = proc->ledger.n_logs;

    /* A view takes from no other space. But for tensors it has few sites, and needs fewer changes.
     */
    if (gmd_space_is_view(proc, space))
        return n_changes / GMD_MAX(n_logs, 1) / (space->log.keeps_lows ? 1 : TOTALS_LOG_DIVISOR);
    return n_changes / (n_logs + (space->log.capacity == 0));
}

const struct gmd_proc_symbol *gmd_proc_symbol(const struct gmd_proc *proc, uint32_t module,
                                              uint64_t address)
{
    struct gmd_proc_symbol **found = gmd_map_find(&proc->symbols, gmd_symbol_key(module, address));
    return found && (*found)->module == module && (*found)->address == address ? *found : NULL;
}
