#include "model/oom.h"

#include <stdlib.h>
#include <string.h>

#include "common/array.h"
#include "common/clock.h"
#include "model/apply.h"
#include "model/breakdown.h"
#include "model/jobs/job.h"
#include "model/receipt.h"
#include "model/registry.h"

#define RETRY_NS (5 * GMD_SECOND)
#define HOLDER_BYTES (sizeof(Gmd__OomHolder) + 32) /* With a typical command. */

int gmd_oom_new(struct gmd_oom **out, struct gmd_proc *proc, uint32_t site, size_t n_holders,
                size_t n_held)
{
    struct gmd_oom *oom;
    uint64_t bytes = sizeof(*oom) + n_holders * HOLDER_BYTES + n_held * sizeof(*oom->held);
    int r = gmd_proc_charge(proc, bytes);
    if (r < 0)
        return r;

    oom = calloc(1, sizeof(*oom));
    if (oom) {
        oom->holders = calloc(n_holders + 1, sizeof(*oom->holders));
        oom->held = calloc(n_held + 1, sizeof(*oom->held));
    }
    if (!oom || !oom->holders || !oom->held) {
        gmd_oom_free(oom);
        gmd_proc_refund(proc, bytes);
        return -ENOMEM;
    }

    gmd__oom_state__init(&oom->state);
    oom->state.site = site;
    oom->holding = gmd_proc_gpu(proc, proc->sites.items[site - 1].gpu);
    oom->charged_bytes = bytes;
    *out = oom;
    return 0;
}

void gmd_oom_free(struct gmd_oom *oom)
{
    if (!oom)
        return;

    for (size_t i = 0; oom->holders && i < oom->n_holders; i++)
        if (*oom->holders[i].command)
            free(oom->holders[i].command);
    free(oom->holders);
    free(oom->held);
    gmd_buffer_deinit(&oom->frozen_json);
    free(oom);
}

void gmd_oom_name_holder(Gmd__OomHolder *holder, const char *command)
{
    char *copy = *command ? strndup(command, GMD_LABEL_BYTES - 1) : NULL;
    holder->command = copy ? copy : (char *)protobuf_c_empty_string;
}

static void remove_oom(struct gmd_proc *proc, size_t index)
{
    gmd_proc_refund(proc, proc->ooms[index]->charged_bytes);
    gmd_oom_free(proc->ooms[index]);
    memmove(&proc->ooms[index], &proc->ooms[index + 1],
            (--proc->n_ooms - index) * sizeof(struct gmd_oom *));
}

/* The oldest that the program got over; else the second, as the first often caused the rest. */
static size_t least_needed(const struct gmd_proc *proc)
{
    for (size_t i = 0; i < proc->n_ooms; i++)
        if (proc->ooms[i]->state.recovered)
            return i;
    return 1;
}

/* An allocator's second try, after it has emptied its cache, comes from another of its lines. */
static bool repeats(const struct gmd_proc *proc, const Gmd__OomState *earlier,
                    const Gmd__OomState *later)
{
    const struct gmd_proc_site *sites = proc->sites.items;

    if (earlier->by_limit != later->by_limit)
        return false;
    return earlier->site == later->site ||
           (!earlier->recovered && earlier->requested_bytes == later->requested_bytes &&
            sites[earlier->site - 1].book == sites[later->site - 1].book &&
            later->first_ns - earlier->last_ns < RETRY_NS);
}

void gmd_proc_add_oom(struct gmd_proc *proc, struct gmd_oom *oom)
{
    for (size_t i = proc->n_ooms; i-- > 0;) {
        const Gmd__OomState *earlier = &proc->ooms[i]->state;
        if (!repeats(proc, earlier, &oom->state))
            continue;
        oom->state.first_ns = GMD_MIN(oom->state.first_ns, earlier->first_ns);
        oom->state.count = gmd_add_saturating(oom->state.count, earlier->count);
        remove_oom(proc, i);
    }
    if (proc->n_ooms == GMD_OOMS_MAX) {
        remove_oom(proc, least_needed(proc));
        proc->state.n_ooms_dropped++;
    }
    proc->ooms[proc->n_ooms++] = oom;
    proc->may_recover = true;
}

void gmd_proc_note_success(struct gmd_proc *proc, uint32_t site, uint64_t bytes, uint64_t time_ns)
{
    const struct gmd_proc_site *sites = proc->sites.items;

    proc->may_recover = false;
    for (size_t i = 0; i < proc->n_ooms; i++) {
        Gmd__OomState *state = &proc->ooms[i]->state;
        if (time_ns >= state->last_ns && sites[site - 1].book == sites[state->site - 1].book &&
            (site == state->site || bytes >= state->requested_bytes ||
             time_ns - state->last_ns >= GMD_OOM_SURVIVED_NS))
            state->recovered = true;
        proc->may_recover |= !state->recovered;
    }
}

static int larger_holder_first(const void *left, const void *right)
{
    const Gmd__OomHolder *a = left;
    const Gmd__OomHolder *b = right;

    if (a->bytes != b->bytes)
        return a->bytes > b->bytes ? -1 : 1;
    return (a->pid > b->pid) - (a->pid < b->pid);
}

/* The reading may be from before the holder was suspended. */
static int64_t held_bytes(const struct gmd_proc *holder, const struct gmd_node_gpu *gpu,
                          const struct gmd_listing *listing)
{
    const struct gmd_holding *holding =
        holder && gmd_proc_is_suspended(holder) ? gmd_proc_find_holding(holder, gpu->uuid) : NULL;
    return holding ? gmd_holding_driver_bytes(holder, holding) : listing->bytes;
}

static void note_holders(struct gmd_oom *oom, const struct gmd_proc *proc,
                         const struct gmd_node_gpu *gpu)
{
    for (size_t i = 0; i < gpu->n_holders; i++) {
        const struct gmd_listing *listing = &gpu->holders[i];
        const struct gmd_proc *other =
            gmd_model_find_in(proc->model, proc->source, listing->process);
        Gmd__OomHolder *holder = &oom->holders[oom->n_holders++];

        gmd__oom_holder__init(holder);
        holder->pid = listing->pid;
        holder->bytes = held_bytes(other, gpu, listing);
        const char *command = other && other->command ? other->command : listing->command;
        gmd_oom_name_holder(holder, command);
        holder->known = other || *listing->command;
        holder->has_uid = other ? other->has_uid : listing->has_uid;
        holder->uid = other ? other->uid : listing->uid;
        holder->traced = other ? other->traced : listing->traced;
    }
    qsort(oom->holders, oom->n_holders, sizeof(*oom->holders), larger_holder_first);
}

static void note_reading(struct gmd_oom *oom, const struct gmd_proc *proc)
{
    const struct gmd_node_gpu *gpu = oom->holding ? oom->holding->gpu : NULL;
    Gmd__OomState *state = &oom->state;

    state->total_bytes = state->free_bytes = state->driver_bytes = GMD_UNKNOWN;
    if (!gpu)
        return;

    state->total_bytes = gpu->total_bytes;
    state->free_bytes = gpu->free_bytes;
    if (gpu->holders_known) {
        state->holders_ns = proc->source->reading_finished_ns;
        note_holders(oom, proc, gpu);
    }
    /* When no fresh reading came in time, an old figure would show a phantom difference. */
    const Gmd__HoldingState *figures = &oom->holding->state;
    if (figures->reading_finished_ns >= state->last_ns ||
        figures->reading_started_ns >= proc->state.last_record_ns)
        state->driver_bytes = figures->driver_bytes;
}

static bool holds_in(const struct gmd_proc_site *site, const struct gmd_book *book)
{
    return site->book == book && site->tally.live.count > 0;
}

/* The report of a burst has no sample and no reading of its own, so earlier details stay. */
static bool fold_burst(struct gmd_proc *proc, const Gmd__Oom *report)
{
    for (size_t i = 0; !report->sample && i < proc->n_ooms; i++) {
        Gmd__OomState *state = &proc->ooms[i]->state;
        if (state->site != report->site || state->by_limit != report->by_limit ||
            !proc->ooms[i]->has_parts)
            continue;
        state->last_ns = GMD_MAX(state->last_ns, report->time_ns);
        state->count = gmd_add_saturating(state->count, GMD_MAX(report->n_failures, 1));
        state->requested_bytes = report->requested_bytes;
        state->recovered = false;
        proc->may_recover = true;
        return true;
    }
    return false;
}

/* A report can be overtaken by the records of what the program did next. */
static void catch_up(struct gmd_proc *proc, const Gmd__Oom *report)
{
    const struct gmd_history *history = &proc->sites.items[report->site - 1].book->history;

    for (size_t i = gmd_history_count_until(history, report->time_ns);
         proc->may_recover && i < history->n_changes; i++) {
        const struct gmd_change *change = &history->changes[i];
        if (change->count == 1 && !change->flags)
            gmd_proc_note_success(proc, change->site, change->bytes, change->time_ns);
    }
}

static int add_report(struct gmd_proc *proc, const Gmd__Oom *report, struct gmd_error *error)
{
    struct gmd_parts parts = {0};
    int r = report->sample ? gmd_parts_from_sample(&parts, report->sample, error) : 0;
    if (r < 0)
        return r;

    const struct gmd_proc_site *sites = proc->sites.items;
    const struct gmd_book *book = sites[report->site - 1].book;
    struct gmd_holding *holding = gmd_proc_gpu(proc, sites[report->site - 1].gpu);
    size_t n_holders = holding && holding->gpu ? holding->gpu->n_holders : 0;
    size_t n_held = 0;
    for (size_t i = 0; i < proc->sites.n; i++)
        n_held += holds_in(&sites[i], book);

    struct gmd_oom *oom;
    r = gmd_oom_new(&oom, proc, report->site, n_holders, n_held);
    if (r < 0)
        return r;

    oom->state.first_ns = oom->state.last_ns = report->time_ns;
    oom->state.count = GMD_MAX(report->n_failures, 1);
    oom->state.requested_bytes = report->requested_bytes;
    oom->state.by_limit = report->by_limit;
    oom->state.limit_bytes = report->limit_bytes;
    oom->has_parts = report->sample != NULL;
    oom->parts = parts;
    for (size_t i = 0; i < proc->sites.n; i++)
        if (holds_in(&sites[i], book))
            oom->held[oom->n_held++] =
                (struct gmd_site_amount){.site = (uint32_t)i + 1, .amount = sites[i].tally.live};
    if (holding)
        holding->state.used = true;
    note_reading(oom, proc);
    gmd_proc_add_oom(proc, oom);
    return 0;
}

/* Capped, or one false report would leave a counter too large to show the next. */
static void count_in(struct gmd_oom_counts *counts, const Gmd__Oom *report)
{
    *(report->by_limit ? &counts->n_by_limit : &counts->n_by_device) +=
        GMD_MIN(GMD_MAX(report->n_failures, 1), UINT32_MAX);
}

static void count_report(struct gmd_proc *proc, const Gmd__Oom *report)
{
    const struct gmd_holding *holding = gmd_proc_gpu(proc, proc->sites.items[report->site - 1].gpu);
    struct gmd_node_gpu *gpu = holding ? gmd_source_find_gpu(proc->source, holding->uuid) : NULL;

    count_in(gpu ? &gpu->ooms : &proc->source->other_ooms, report);
    if (proc->job)
        count_in(&proc->job->ooms, report);
}

int gmd_apply_oom(struct gmd_proc *proc, const Gmd__Oom *report, struct gmd_error *error)
{
    if (!gmd_id_is_defined(report->site, proc->sites.n))
        return GMD_BAD_EVENT(error, "an out-of-memory report names site %u, which is not defined",
                             report->site);

    count_report(proc, report);
    int r = fold_burst(proc, report) ? 0 : add_report(proc, report, error);
    if (r == 0)
        catch_up(proc, report);
    return r;
}
