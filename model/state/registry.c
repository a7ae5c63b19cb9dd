#include "model/state/registry.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "common/array.h"
#include "common/text.h"
#include "model/state/counters.h"
#include "model/state/oom.h"
#include "model/state/quota.h"
#include "model/state/state.h"
#include "model/state/window.h"

/* The process itself and, on average, its labels. */
#define PROC_BYTES (sizeof(struct gmd_proc) + GMD_LABEL_BYTES)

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
        .identity = {.has_uid = identity->has_uid, .uid = identity->uid},
        .meters.ids = GMD_MAP_INIT(uint32_t),
        .symbols = GMD_MAP_INIT(struct gmd_proc_symbol *),
    };
    if (assign_key(model, proc) < 0 || gmd_proc_set_payer(proc) < 0) {
        free(proc);
        return -ENOMEM;
    }
    gmd_proc_overdraw(proc, PROC_BYTES);

    size_t i = gmd_model_position(model, proc->key);
    memmove(&model->procs.items[i + 1], &model->procs.items[i],
            (model->procs.n++ - i) * sizeof(struct gmd_proc *));
    model->procs.items[i] = proc;
    *out = proc;
    return 0;
}

static void holding_init(struct gmd_holding *holding, const struct gmd_source *source,
                         const char *uuid)
{
    Gmd__HoldingState *state = &holding->state;

    gmd_text_copy(holding->uuid, sizeof(holding->uuid), uuid);
    holding->gpu = gmd_source_find_gpu(source, uuid);
    gmd__holding_state__init(state);
    state->driver_bytes = state->last_driver_bytes = GMD_NO_FIGURE;
    state->peak_driver_bytes = state->paired_driver_bytes = GMD_NO_FIGURE;
    for (size_t i = 0; i < GMD_N_PARTS; i++)
        holding->sampled.bytes[i] = holding->paired.bytes[i] = GMD_NO_FIGURE;
}

int gmd_proc_hold(struct gmd_proc *proc, const char *uuid, struct gmd_holding **out,
                  struct gmd_error *error)
{
    struct gmd_holding *holding = gmd_proc_find_holding(proc, uuid);

    if (!holding) {
        if (!gmd_uuid_is_valid(uuid) && (*uuid || !proc->source->is_foreign))
            return GMD_BAD_EVENT(error, "a GPU has no usable UUID");
        if (proc->holdings.n == GMD_HOLDINGS_MAX)
            return GMD_BAD_EVENT(error, "the process uses too many GPUs");
        if (gmd_array_reserve(&proc->holdings.items, &proc->holdings.capacity, proc->holdings.n + 1,
                              sizeof(struct gmd_holding *)) < 0)
            return -ENOMEM;
        holding = calloc(1, sizeof(*holding));
        if (!holding)
            return -ENOMEM;
        gmd_proc_overdraw(proc, sizeof(*holding));
        holding_init(holding, proc->source, uuid);
        proc->holdings.items[proc->holdings.n++] = holding;
    }
    *out = holding;
    return 0;
}

static void free_history(struct gmd_model *model, struct gmd_history *history)
{
    model->history_bytes -= history->capacity * sizeof(struct gmd_change);
    free(history->changes);
    *history = (struct gmd_history){0};
}

static void strip_names(struct gmd_proc *proc)
{
    size_t cursor = 0;

    gmd_proc_definitions_deinit(&proc->defined);
    for (struct gmd_proc_symbol **symbol; (symbol = gmd_map_next(&proc->symbols, &cursor));)
        free(*symbol);
    gmd_map_deinit(&proc->symbols);

    for (size_t i = 0; i < proc->hello.arguments.n; i++)
        free(proc->hello.arguments.items[i]);
    free(proc->hello.arguments.items);
    memset(&proc->hello.arguments, 0, sizeof(proc->hello.arguments));
}

void gmd_proc_strip(struct gmd_proc *proc)
{
    struct gmd_book *book;

    strip_names(proc);
    free(proc->meters.table.items);
    memset(&proc->meters.table, 0, sizeof(proc->meters.table));
    gmd_map_deinit(&proc->meters.ids);
    free(proc->spans.kept.items);
    memset(&proc->spans.kept, 0, sizeof(proc->spans.kept));
    gmd_counters_free(proc->counters);
    proc->counters = NULL;

    for (size_t i = 0; (book = gmd_proc_book(proc, i)); i++)
        free_history(proc->model, &book->history);
    for (size_t i = 0; i < proc->holdings.n; i++) {
        struct gmd_holding *holding = proc->holdings.items[i];
        free(holding->contexts);
        holding->contexts = NULL;
        holding->n_contexts = holding->contexts_capacity = 0;
    }
    gmd_proc_refund(proc, proc->charge.bytes);
}

static void free_gpu(struct gmd_holding *holding)
{
    for (size_t id = 0; id < GMD_N_ALLOCATORS; id++)
        free(holding->allocator_figures[id]);
    free(holding->name);
    free(holding);
}

static void free_identity(struct gmd_proc_identity *identity)
{
    free(identity->command);
    free(identity->parent_command);
    gmd_placement_deinit(&identity->place);
}

static void free_hello(struct gmd_proc_hello *hello)
{
    free(hello->run);
    free(hello->pod_name);
    free(hello->pod_namespace);
    free(hello->untraced_reason);
}

static void free_status(struct gmd_proc_status *status)
{
    free(status->refused_reason);
    free(status->disconnect_reason);
    free(status->ledger_incomplete_reason);
    free(status->kernels_incomplete_reason);
    free(status->launches_incomplete_reason);
    free(status->hooks_reason);
    free(status->cupti_problem);
}

void gmd_proc_free(struct gmd_proc *proc)
{
    if (!proc)
        return;

    while (proc->windows)
        gmd_record_window_detach(proc->windows);
    gmd_proc_strip(proc);
    for (size_t i = 0; i < proc->ooms.n; i++)
        gmd_oom_free(proc->ooms.reports[i]);
    for (size_t i = 0; i < proc->holdings.n; i++)
        free_gpu(proc->holdings.items[i]);
    free(proc->holdings.items);
    for (size_t id = 0; id < GMD_N_ALLOCATORS; id++) {
        free(proc->allocators[id].reason);
        free(proc->allocators[id].version);
        free(proc->allocators[id].lines_reason);
    }
    free_identity(&proc->identity);
    free_hello(&proc->hello);
    free_status(&proc->status);
    free(proc);
}
