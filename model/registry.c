#include "model/registry.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "common/array.h"
#include "model/jobs/members.h"
#include "model/oom.h"
#include "model/receipt.h"

/* The process itself and, on average, its labels. */
#define PROC_BYTES (sizeof(struct gmd_proc) + GMD_LABEL_BYTES)

/* The index of the first process with that key or a higher one. */
static size_t position(const struct gmd_model *model, uint64_t key)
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
    size_t i = position(model, key);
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
    size_t i = position(model, (uint64_t)key + 1);
    return i < model->procs.n ? model->procs.items[i]->key : 0;
}

static int assign_key(struct gmd_model *model, struct gmd_proc *proc)
{
    proc->key = proc->source_key;
    if (!proc->source->is_first) {
        uint32_t *key = gmd_map_put(&proc->source->keys, proc->source_key);
        if (!key)
            return -ENOMEM;
        /* Only a first source with keys near the top makes this wrap and search. */
        do
            *key = ++model->last_key;
        while (*key == 0 || gmd_model_find(model, *key));
        proc->key = *key;
    }
    model->last_key = GMD_MAX(model->last_key, proc->key);
    return 0;
}

int gmd_model_add(struct gmd_model *model, uint32_t source_key, const Gmd__Identity *identity,
                  struct gmd_proc **out)
{
    if (gmd_array_reserve(&model->procs.items, &model->procs.capacity, model->procs.n + 1,
                          sizeof(struct gmd_proc *)) < 0)
        return -ENOMEM;
    struct gmd_proc *proc = malloc(sizeof(*proc));
    if (!proc)
        return -ENOMEM;

    *proc = (struct gmd_proc){
        .model = model,
        .source = model->source,
        .source_key = source_key,
        .state = GMD__PROCESS_STATE__INIT,
        .has_uid = identity->has_uid,
        .uid = identity->uid,
        .meter_ids = GMD_MAP_INIT(uint32_t),
        .symbols = GMD_MAP_INIT(struct gmd_proc_symbol *),
    };
    if (assign_key(model, proc) < 0 || gmd_proc_set_payer(proc) < 0) {
        free(proc);
        return -ENOMEM;
    }
    gmd_proc_overdraw(proc, PROC_BYTES);

    size_t i = position(model, proc->key);
    memmove(&model->procs.items[i + 1], &model->procs.items[i],
            (model->procs.n++ - i) * sizeof(struct gmd_proc *));
    model->procs.items[i] = proc;
    *out = proc;
    return 0;
}

/* The oldest of the user with the most, so that one user's failures cannot push out another's. */
static size_t least_needed_remains(const struct gmd_model *model)
{
    size_t chosen = 0;
    size_t most = 0;

    for (size_t i = 0; i < model->n_remains; i++) {
        size_t count = 0;
        for (size_t j = i; j < model->n_remains; j++)
            count += model->remains[j]->receipt.payer == model->remains[i]->receipt.payer;
        if (count > most) {
            most = count;
            chosen = i;
        }
    }
    return chosen;
}

static void keep_remains(struct gmd_model *model, struct gmd_proc *proc)
{
    gmd_proc_freeze_ooms(proc);
    gmd_proc_strip(proc);
    if (model->n_remains == GMD_REMAINS_MAX) {
        size_t i = least_needed_remains(model);
        gmd_proc_free(model->remains[i]);
        memmove(&model->remains[i], &model->remains[i + 1],
                (--model->n_remains - i) * sizeof(struct gmd_proc *));
    }
    model->remains[model->n_remains++] = proc;
}

static void forget(struct gmd_model *model, size_t index)
{
    struct gmd_proc *proc = model->procs.items[index];

    if (model->options.on_forget)
        model->options.on_forget(model->options.context, proc);
    memmove(&model->procs.items[index], &model->procs.items[index + 1],
            (--model->procs.n - index) * sizeof(struct gmd_proc *));
    model->n_ended--;
    gmd_job_leave(proc);
    if (proc->n_ooms > 0)
        keep_remains(model, proc);
    else
        gmd_proc_free(proc);
}

bool gmd_model_forget_oldest(struct gmd_model *model, const struct gmd_proc *spared, uint64_t payer)
{
    const struct gmd_proc *oldest = NULL;

    for (size_t i = 0; model->n_ended > 0 && i < model->procs.n; i++) {
        const struct gmd_proc *proc = model->procs.items[i];
        if (gmd_proc_has_ended(proc) && proc != spared &&
            (!payer || proc->receipt.payer == payer) &&
            (!oldest || proc->state.end_ns < oldest->state.end_ns))
            oldest = proc;
    }
    if (!oldest)
        return false;
    forget(model, position(model, oldest->key));
    return true;
}

void gmd_model_expire(struct gmd_model *model, uint64_t now_ns)
{
    for (size_t i = model->procs.n; model->n_ended > 0 && i-- > 0;) {
        const struct gmd_proc *proc = model->procs.items[i];
        if (gmd_proc_has_ended(proc) &&
            gmd_elapsed_ns(proc->state.end_ns, now_ns) >= model->options.keep_ended_ns)
            forget(model, i);
    }
    while (model->n_ended > model->options.max_ended)
        gmd_model_forget_oldest(model, NULL, 0);
    gmd_jobs_expire(model, now_ns);
}

uint64_t gmd_model_used_bytes(const struct gmd_model *model)
{
    return model->used_bytes;
}
