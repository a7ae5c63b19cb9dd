#include "model/proc.h"

#include <stdlib.h>
#include <string.h>

#include "common/array.h"
#include "common/error.h"
#include "common/text.h"
#include "model/counters.h"
#include "model/oom.h"
#include "model/receipt.h"
#include "model/registry.h"

#define FREE_TABLE(table) (free((table).items), memset(&(table), 0, sizeof(table)))

static void free_definitions(struct gmd_proc *proc)
{
    for (size_t i = 0; i < proc->texts.n; i++)
        free(proc->texts.items[i]);
    for (size_t i = 0; i < proc->modules.n; i++) {
        free(proc->modules.items[i].path);
        free(proc->modules.items[i].build_id);
    }
    for (size_t i = 0; i < proc->stacks.n; i++)
        free(proc->stacks.items[i].calls);
    for (size_t i = 0; i < proc->regions.n; i++)
        free(proc->regions.items[i].name);
    for (size_t i = 0; i < proc->labels.n; i++)
        free(proc->labels.items[i]);
    FREE_TABLE(proc->texts);
    FREE_TABLE(proc->modules);
    FREE_TABLE(proc->stacks);
    FREE_TABLE(proc->sites);
    FREE_TABLE(proc->works);
    FREE_TABLE(proc->regions);
    FREE_TABLE(proc->labels);
    FREE_TABLE(proc->meters);
    FREE_TABLE(proc->spans);
    gmd_counters_free(proc->counters);
    proc->counters = NULL;
    gmd_map_deinit(&proc->meter_ids);

    size_t cursor = 0;
    for (struct gmd_proc_symbol **symbol; (symbol = gmd_map_next(&proc->symbols, &cursor));)
        free(*symbol);
    gmd_map_deinit(&proc->symbols);
}

static void free_history(struct gmd_model *model, struct gmd_history *history)
{
    model->history_bytes -= history->capacity * sizeof(struct gmd_change);
    free(history->changes);
    *history = (struct gmd_history){0};
}

void gmd_proc_strip(struct gmd_proc *proc)
{
    free_definitions(proc);
    for (size_t i = 0; i < proc->arguments.n; i++)
        free(proc->arguments.items[i]);
    FREE_TABLE(proc->arguments);

    free_history(proc->model, &proc->pinned.history);
    free_history(proc->model, &proc->host.history);
    for (size_t i = 0; i < proc->holdings.n; i++) {
        struct gmd_holding *holding = proc->holdings.items[i];
        for (size_t j = 0; j < GMD_COUNT(holding->books); j++)
            free_history(proc->model, &holding->books[j].history);
        free(holding->contexts);
        holding->contexts = NULL;
        holding->n_contexts = holding->contexts_capacity = 0;
    }
    gmd_proc_refund(proc, proc->receipt.bytes);
}

void gmd_proc_free(struct gmd_proc *proc)
{
    if (!proc)
        return;
    gmd_proc_drop_windows(proc);

    gmd_proc_strip(proc);
    for (size_t i = 0; i < proc->n_ooms; i++)
        gmd_oom_free(proc->ooms[i]);
    for (size_t i = 0; i < proc->holdings.n; i++) {
        free(proc->holdings.items[i]->name);
        free(proc->holdings.items[i]);
    }
    free(proc->holdings.items);
    free(proc->gpus.items);
    free(proc->command);
    free(proc->parent_command);
    gmd_placement_deinit(&proc->place);
    free(proc->run);
    free(proc->pod_name);
    free(proc->pod_namespace);
    free(proc->untraced_reason);
    free(proc->refused_reason);
    free(proc->disconnect_reason);
    free(proc->ledger_incomplete_reason);
    free(proc->kernels_incomplete_reason);
    free(proc->launches_incomplete_reason);
    free(proc->hooks_reason);
    free(proc->cupti_problem);
    free(proc->torch.reason);
    free(proc->torch.version);
    free(proc->torch.lines_reason);
    free(proc);
}

int gmd_proc_set_label(char **label, const char *text)
{
    char cut[GMD_LABEL_BYTES];
    char *copy = NULL;

    if (gmd_text_copy(cut, sizeof(cut), text) > 0) {
        copy = strdup(cut);
        if (!copy)
            return -ENOMEM;
    }
    free(*label);
    *label = copy;
    return 0;
}

struct gmd_holding *gmd_proc_find_holding(const struct gmd_proc *proc, const char *uuid)
{
    for (size_t i = 0; i < proc->holdings.n; i++)
        if (strcmp(proc->holdings.items[i]->uuid, uuid) == 0)
            return proc->holdings.items[i];
    return NULL;
}

static void holding_init(struct gmd_holding *holding, const struct gmd_source *source,
                         const char *uuid)
{
    Gmd__HoldingState *state = &holding->state;

    gmd_text_copy(holding->uuid, sizeof(holding->uuid), uuid);
    holding->gpu = gmd_source_find_gpu(source, uuid);
    gmd__holding_state__init(state);
    state->driver_bytes = state->last_driver_bytes = GMD_UNKNOWN;
    state->peak_driver_bytes = state->paired_driver_bytes = GMD_UNKNOWN;
    for (size_t i = 0; i < GMD_N_PARTS; i++)
        holding->sampled.bytes[i] = holding->paired.bytes[i] = GMD_UNKNOWN;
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

struct gmd_book *gmd_proc_find_book(const struct gmd_proc *proc, uint32_t gpu, Gmd__Space space)
{
    if (gmd_space_is_on_gpu(space))
        return &proc->gpus.items[gpu - 1]->books[space];
    return (struct gmd_book *)(space == GMD__SPACE__SPACE_PINNED ? &proc->pinned : &proc->host);
}

struct gmd_book *gmd_proc_book(const struct gmd_proc *proc, size_t index)
{
    if (index < 2)
        return (struct gmd_book *)(index == 0 ? &proc->pinned : &proc->host);
    index -= 2;
    if (index / GMD_N_SPACES >= proc->holdings.n)
        return NULL;
    return &proc->holdings.items[index / GMD_N_SPACES]->books[index % GMD_N_SPACES];
}
