#include "model/capture/trim.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "common/common.h"
#include "common/units.h"
#include "model/ingest/ingest.h"
#include "model/state/counters.h"
#include "model/state/oom.h"

#define KEPT_CHANGES 4096U
#define CHANGES_PER_LAUNCH 4U
#define CHANGES_PER_SPAN 8U
#define KEPT_TEXT_BYTES (4 * GMD_MIB)
#define ELLIPSIS "..."

struct ranked {
    uint64_t bytes;
    uint32_t stack;
};

/* ranks is by stack id, where 0 stands for none. */
static void weigh(struct ranked *ranks, uint32_t stack, uint64_t bytes)
{
    ranks[stack].bytes = GMD_MAX(ranks[stack].bytes, bytes);
}

/* A stack counts with the most that it held at the peak or the end, or took at once. */
static void weigh_stacks(const struct gmd_proc *proc, struct ranked *ranks)
{
    const struct gmd_proc_site *sites = proc->defined.sites.items;
    const struct gmd_space_account *space;

    for (size_t i = 0; i < proc->defined.sites.n; i++) {
        const struct gmd_tally *tally = &sites[i].tally;
        weigh(ranks, sites[i].stack, gmd_tally_at_peak(tally, &sites[i].space->account).bytes);
        weigh(ranks, sites[i].stack, tally->live.bytes + tally->reclaimed.bytes);
    }
    for (size_t i = 0; (space = gmd_proc_space(proc, i)); i++) {
        for (size_t j = 0; j < space->log.n_changes; j++) {
            const struct gmd_change *change = &space->log.changes[j];
            if ((int64_t)change->bytes > 0)
                weigh(ranks, sites[change->site - 1].stack, change->bytes);
        }
    }
    for (size_t i = 0; i < proc->ooms.n; i++) {
        const struct gmd_oom *oom = proc->ooms.reports[i];
        weigh(ranks, sites[oom->state.site - 1].stack, UINT64_MAX);
        for (size_t j = 0; j < oom->n_held; j++)
            weigh(ranks, sites[oom->held[j].site - 1].stack, oom->held[j].amount.bytes);
    }
    for (size_t i = 0; i < proc->gpus.n; i++)
        for (size_t j = 0; j < proc->gpus.items[i]->n_contexts; j++)
            weigh(ranks, proc->gpus.items[i]->contexts[j].stack, UINT64_MAX);
}

static int larger_first(const void *left, const void *right)
{
    const struct ranked *a = left;
    const struct ranked *b = right;

    if (a->bytes != b->bytes)
        return a->bytes > b->bytes ? -1 : 1;
    return (a->stack > b->stack) - (a->stack < b->stack);
}

static void mark_texts(bool *is_unused, const struct gmd_proc *proc,
                       const struct gmd_proc_stack *stack, bool value)
{
    for (size_t i = 0; i < stack->n_calls; i++) {
        const struct gmd_proc_frame *call = &proc->defined.frames.items[stack->calls[i] - 1];
        is_unused[call->function] = is_unused[call->file] = value;
    }
}

static int drop_unused_symbols(struct gmd_proc *proc)
{
    struct gmd_map used = GMD_MAP_INIT(bool);
    int r = 0;

    for (size_t i = 0; r == 0 && i < proc->defined.stacks.n; i++) {
        for (size_t j = 0; r == 0 && j < proc->defined.stacks.items[i].n_calls; j++) {
            uint32_t id = proc->defined.stacks.items[i].calls[j];
            const struct gmd_proc_frame *call = &proc->defined.frames.items[id - 1];
            const void *symbol = gmd_proc_symbol(proc, call->module, call->address);
            if (symbol && !gmd_map_put(&used, (uintptr_t)symbol))
                r = -ENOMEM;
        }
    }
    struct gmd_proc_symbol **symbol;
    for (size_t cursor = 0; r == 0 && (symbol = gmd_map_next(&proc->symbols, &cursor));) {
        if (gmd_map_find(&used, (uintptr_t)*symbol))
            continue;
        free(*symbol);
        gmd_map_erase(&proc->symbols, symbol);
        cursor--;
    }
    gmd_map_deinit(&used);
    return r;
}

/* Stacks and texts are emptied and not removed, so that every id keeps its meaning. */
static void drop_small_stacks(struct gmd_proc *proc, struct ranked *ranks, bool *is_unused)
{
    for (uint32_t id = 1; id <= proc->defined.stacks.n; id++)
        ranks[id].stack = id;
    weigh_stacks(proc, ranks);
    qsort(ranks + 1, proc->defined.stacks.n, sizeof(*ranks), larger_first);

    for (size_t place = proc->defined.stacks.n; place > 0; place--) {
        struct gmd_proc_stack *stack = &proc->defined.stacks.items[ranks[place].stack - 1];
        mark_texts(is_unused, proc, stack, place > GMD_TRIMMED_STACKS);
        if (place > GMD_TRIMMED_STACKS) {
            stack->n_calls = 0;
            stack->truncated = true;
        }
    }
    for (size_t i = 0; i < proc->defined.works.n; i++)
        is_unused[proc->defined.works.items[i].name] = false;
    for (size_t id = 1; id <= proc->defined.texts.n; id++)
        if (is_unused[id])
            proc->defined.texts.items[id - 1][0] = '\0';
}

static size_t sum_texts(const struct gmd_proc *proc, size_t max_length)
{
    size_t bytes = 0;
    for (size_t i = 0; i < proc->defined.texts.n; i++)
        bytes += strnlen(proc->defined.texts.items[i], max_length);
    return bytes;
}

static void cut_long_texts(struct gmd_proc *proc)
{
    size_t max_length = GMD_TEXT_MAX_BYTES;

    while (sum_texts(proc, max_length) > KEPT_TEXT_BYTES)
        max_length /= 2;
    for (size_t i = 0; i < proc->defined.texts.n; i++)
        if (strlen(proc->defined.texts.items[i]) > max_length)
            memcpy(proc->defined.texts.items[i] + max_length - strlen(ELLIPSIS), ELLIPSIS,
                   sizeof(ELLIPSIS));
}

static int thin_log(struct gmd_change_log *log, size_t max_changes, size_t n_sites,
                    uint64_t until_ns)
{
    size_t n_later = log->n_changes - gmd_change_log_count_until(log, until_ns);
    size_t first_later = log->n_changes -= n_later;

    int r = gmd_change_log_thin(log, max_changes, n_sites);
    if (n_later > 0)
        memmove(log->changes + log->n_changes, log->changes + first_later,
                n_later * sizeof(*log->changes));
    log->n_changes += n_later;
    return r;
}

static int thin_timeline(struct gmd_proc *proc, size_t n_changes, uint64_t until_ns)
{
    struct gmd_space_account *space;
    int r = 0;

    for (size_t i = 0; r == 0 && (space = gmd_proc_space(proc, i)); i++) {
        /* With fewer than a few changes for each site, nothing of the shape would be left. */
        size_t share = gmd_space_log_share(proc, space, n_changes);
        r = thin_log(&space->log, GMD_MAX(share, 4 * space->n_sites + 8), proc->defined.sites.n,
                     until_ns);
    }
    return r;
}

static void drop_old_launches(struct gmd_counters *counters, size_t n_kept)
{
    if (!counters || counters->launches.n <= n_kept)
        return;
    memmove(counters->launches.items, gmd_counters_launch(counters, counters->launches.n - n_kept),
            n_kept * gmd_counters_launch_bytes(counters));
    counters->launches.n = n_kept;
}

int gmd_proc_thin(struct gmd_proc *proc, size_t n_changes, uint64_t until_ns)
{
    gmd_keep_newest_spans(proc, n_changes / CHANGES_PER_SPAN);
    drop_old_launches(proc->counters, n_changes / CHANGES_PER_LAUNCH);
    return thin_timeline(proc, n_changes, until_ns);
}

int gmd_proc_trim(struct gmd_proc *proc)
{
    /* No answer uses spans; only exports of a recording do. */
    gmd_keep_newest_spans(proc, 0);

    int r = gmd_proc_thin(proc, KEPT_CHANGES, UINT64_MAX);
    if (r == 0 && proc->defined.stacks.n > GMD_TRIMMED_STACKS) {
        struct ranked *ranks = calloc(proc->defined.stacks.n + 1, sizeof(*ranks));
        bool *is_unused = calloc(proc->defined.texts.n + 1, sizeof(*is_unused));
        if (ranks && is_unused)
            drop_small_stacks(proc, ranks, is_unused);
        r = ranks && is_unused ? drop_unused_symbols(proc) : -ENOMEM;
        free(ranks);
        free(is_unused);
    }
    cut_long_texts(proc);
    return r;
}
