#include "model/state/state.h"

size_t gmd_model_position(const struct gmd_model *model, uint64_t key)
{
    size_t low = 0;

    for (size_t high = model->procs.n; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (model->procs.items[middle]->key < key)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct gmd_proc *gmd_model_find(const struct gmd_model *model, uint32_t key)
{
    size_t i = gmd_model_position(model, key);
    return i < model->procs.n && model->procs.items[i]->key == key ? model->procs.items[i] : NULL;
}

struct gmd_proc *gmd_model_find_in(const struct gmd_model *model, const struct gmd_source *source,
                                   uint32_t source_key)
{
    const uint32_t *key = source->is_first ? &source_key : gmd_map_find(&source->keys, source_key);
    struct gmd_proc *proc = key ? gmd_model_find(model, *key) : NULL;
    return proc && proc->source == source ? proc : NULL;
}

uint32_t gmd_model_next_key(const struct gmd_model *model, uint32_t key)
{
    size_t i = gmd_model_position(model, (uint64_t)key + 1);
    return i < model->procs.n ? model->procs.items[i]->key : 0;
}
