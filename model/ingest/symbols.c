/* The names and lines of a process's native addresses. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "common/common.h"
#include "model/ingest/ingest.h"
#include "model/state/quota.h"

#define MAP_ENTRY_BYTES 32U

/* The block is zeroed, so the NUL is there already. */
static const char *pack_text(char **at, const char *text)
{
    size_t length = strnlen(text, GMD_TEXT_MAX_BYTES);
    const char *packed = memcpy(*at, text, length);
    *at += length + 1;
    return packed;
}

static int add_symbol(struct gmd_proc *proc, uint32_t module, const Gmd__Symbol *symbol)
{
    uint64_t key = gmd_symbol_key(module, symbol->address);
    size_t n_lines = GMD_MIN(symbol->n_frames, GMD_SYMBOL_MAX_LINES);
    if (n_lines == 0 || gmd_map_find(&proc->symbols, key))
        return 0;

    struct gmd_proc_symbol *kept;
    size_t size_bytes = sizeof(*kept) + n_lines * sizeof(kept->lines[0]);
    for (size_t i = 0; i < n_lines; i++)
        size_bytes += strnlen(symbol->frames[i]->function, GMD_TEXT_MAX_BYTES) +
                      strnlen(symbol->frames[i]->file, GMD_TEXT_MAX_BYTES) + 2;
    uint64_t cost_bytes = size_bytes + GMD_MALLOC_OVERHEAD_BYTES + MAP_ENTRY_BYTES;
    if (gmd_proc_charge_detail(proc, cost_bytes) < 0) {
        gmd_proc_note_lost_stacks(proc);
        return 0;
    }
    proc->charge.symbol_bytes += cost_bytes;
    kept = calloc(1, size_bytes);
    if (!kept)
        return -ENOMEM;

    kept->address = symbol->address;
    kept->module = module;
    kept->n_lines = (uint32_t)n_lines;
    char *texts = (char *)&kept->lines[n_lines];
    for (size_t i = 0; i < n_lines; i++) {
        kept->lines[i].function = pack_text(&texts, symbol->frames[i]->function);
        kept->lines[i].file = pack_text(&texts, symbol->frames[i]->file);
        kept->lines[i].line = symbol->frames[i]->line;
    }

    struct gmd_proc_symbol **slot = gmd_map_put(&proc->symbols, key);
    if (!slot) {
        free(kept);
        return -ENOMEM;
    }
    *slot = kept;
    return 0;
}

int gmd_apply_symbols(struct gmd_proc *proc, const Gmd__Symbols *symbols, struct gmd_error *error)
{
    if (!gmd_id_is_defined(symbols->module, proc->defined.modules.n))
        return GMD_BAD_EVENT(error, "symbols came for module %u, which is not defined",
                             symbols->module);

    int r = 0;
    for (size_t i = 0; r == 0 && i < symbols->n_symbols; i++)
        r = add_symbol(proc, symbols->module, symbols->symbols[i]);
    return r;
}
