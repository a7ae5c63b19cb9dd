#include "cli/export/replay.h"

#include <errno.h>
#include <stdlib.h>

#include "common/array.h"
#include "model/select.h"

struct account {
    uint64_t bytes, peak_bytes;
};

struct site {
    uint64_t bytes;
    struct account *account; /* NULL if the site is not selected. */
};

struct replay {
    const struct gmd_export *export;
    const struct gmd_proc *proc;
    const struct gmd_listener *listener;
    struct account accounts[GMD_GPUS_MAX + 1][GMD_N_SPACES];
    struct site *sites; /* By id. */
    uint64_t total_bytes;
    uint64_t last_ns;
    /* A step waits for the next, which may be its label or show that it ended its moment. */
    struct gmd_memory_step held;
    bool has_held;
};

bool gmd_export_covers(const struct gmd_export *export, const struct gmd_proc *proc, uint32_t site)
{
    const struct gmd_proc_site *defined = &proc->sites.items[site - 1];

    return (export->has_all_spaces || gmd_kind_space(defined->kind) == export->options->space) &&
           (!defined->gpu ||
            gmd_holding_matches(export->options->selector.gpu, gmd_proc_gpu(proc, defined->gpu)));
}

int64_t gmd_export_elapsed_ns(const struct gmd_export *export, const struct gmd_proc *proc,
                              uint64_t time_ns)
{
    return (int64_t)(gmd_source_unix_ns(proc->source, time_ns) - export->start_unix_ns);
}

uint64_t gmd_export_end_ns(const struct gmd_proc *proc)
{
    return GMD_MAX(proc->state.end_ns ? proc->state.end_ns : proc->source->last_ns,
                   proc->state.last_record_ns);
}

static void release_held(struct replay *replay)
{
    struct gmd_memory_step *step = &replay->held;
    if (!replay->has_held)
        return;

    struct account *account = replay->sites[step->site].account;
    replay->sites[step->site].bytes += (uint64_t)step->bytes;
    if (step->type == GMD_STEP_RELABEL) {
        replay->sites[step->from_site].bytes -= (uint64_t)step->bytes;
    } else {
        account->bytes += (uint64_t)step->bytes;
        replay->total_bytes += (uint64_t)step->bytes;
    }
    if (!step->continues)
        account->peak_bytes = GMD_MAX(account->peak_bytes, account->bytes);
    step->account_bytes = account->bytes;
    step->total_bytes = replay->total_bytes;
    replay->has_held = false;
    replay->listener->memory(replay->listener->context, step);
}

static void take(struct replay *replay, struct gmd_memory_step step)
{
    struct gmd_memory_step *held = &replay->held;
    if (!replay->sites[step.site].account)
        return;

    if (replay->has_held && step.type == GMD_STEP_RELABEL && held->type == GMD_STEP_ALLOCATE &&
        held->site == step.from_site && held->address == step.address &&
        held->bytes == step.bytes) {
        held->site = step.site;
        return;
    }
    release_held(replay);
    *held = step;
    replay->has_held = true;
}

static void end_moment(struct replay *replay)
{
    replay->held.continues = false;
    release_held(replay);
}

static void play_past(struct replay *replay, const struct gmd_reel *reel)
{
    bool continues = false;

    for (size_t i = 0; i < reel->past.n; i++) {
        const struct gmd_change *change = &reel->past.items[i].change;
        bool is_record = !continues && change->flags == 0;
        continues = change->flags & GMD_CHANGE_CONTINUES;

        replay->last_ns = change->time_ns;
        take(replay, (struct gmd_memory_step){.type = !is_record           ? GMD_STEP_CHANGE
                                                      : change->count == 1 ? GMD_STEP_ALLOCATE
                                                                           : GMD_STEP_FREE,
                                              .time_ns = change->time_ns,
                                              .site = change->site,
                                              .bytes = (int64_t)change->bytes,
                                              .continues = continues});
    }
    end_moment(replay);
}

static void play_memory(struct replay *replay, const Gmd__MemoryBatch *batch)
{
    struct gmd_memory_step step = {0};
    uint64_t time_ns = batch->base_ns;

    for (size_t i = 0, n_labels = 0; i < batch->n_op; i++) {
        time_ns += batch->delta_ns[i];
        step.time_ns = replay->last_ns = GMD_MAX(replay->last_ns, time_ns);
        step.address += (uint64_t)batch->address_delta[i];
        step.site = batch->site[i];
        step.bytes = (int64_t)batch->bytes[i];
        if (batch->op[i] == GMD__OP__OP_ALLOCATE) {
            step.type = GMD_STEP_ALLOCATE;
        } else if (batch->op[i] == GMD__OP__OP_FREE || batch->op[i] == GMD__OP__OP_RECLAIM) {
            step.type = batch->op[i] == GMD__OP__OP_FREE ? GMD_STEP_FREE : GMD_STEP_RECLAIM;
            step.bytes = -step.bytes;
        } else {
            step.type = GMD_STEP_RELABEL;
            step.from_site = batch->from_site[n_labels++];
        }
        take(replay, step);
    }
}

/* Brings an account's sites to the figures in one of the snapshot's columns. */
static void jump(struct replay *replay, const struct account *account,
                 const Gmd__Snapshot *snapshot, const uint64_t *column, uint64_t time_ns)
{
    size_t n_sites = replay->proc->sites.n;
    uint64_t *wanted = gmd_must(calloc(n_sites + 1, sizeof(*wanted)));

    for (size_t i = 0; i < snapshot->n_site; i++)
        wanted[snapshot->site[i]] = column[i];
    for (uint32_t id = 1; id <= n_sites; id++)
        if (replay->sites[id].account == account && replay->sites[id].bytes != wanted[id])
            take(replay,
                 (struct gmd_memory_step){.type = GMD_STEP_CHANGE,
                                          .time_ns = time_ns,
                                          .site = id,
                                          .bytes = (int64_t)(wanted[id] - replay->sites[id].bytes),
                                          .continues = true});
    end_moment(replay);
    free(wanted);
}

/* The earliest of the peaks that the snapshot knows and no record has shown, or NULL. */
static const Gmd__AccountTotals *lost_peak(struct replay *replay, const Gmd__Snapshot *snapshot,
                                           struct account **out)
{
    const Gmd__AccountTotals *earliest = NULL;

    for (size_t i = 0; i < snapshot->n_accounts; i++) {
        const Gmd__AccountTotals *totals = snapshot->accounts[i];
        uint32_t gpu = gmd_space_is_on_gpu(totals->space) ? totals->gpu : 0;
        if ((unsigned)totals->space >= GMD_N_SPACES || gpu > GMD_GPUS_MAX)
            continue;
        struct account *account = &replay->accounts[gpu][totals->space];
        if (totals->peak_bytes > account->peak_bytes &&
            (!earliest || totals->peak_ns < earliest->peak_ns)) {
            earliest = totals;
            *out = account;
        }
    }
    return earliest;
}

static void play_snapshot(struct replay *replay, const Gmd__Snapshot *snapshot)
{
    uint64_t end_ns = GMD_MAX(snapshot->time_ns, replay->last_ns);
    struct account *account = NULL;

    release_held(replay);
    for (const Gmd__AccountTotals *peak; (peak = lost_peak(replay, snapshot, &account));) {
        replay->last_ns = GMD_MIN(GMD_MAX(peak->peak_ns, replay->last_ns), end_ns);
        jump(replay, account, snapshot, snapshot->peak_bytes, replay->last_ns);
        account->peak_bytes = peak->peak_bytes;
    }
    for (size_t gpu = 0; gpu <= replay->proc->gpus.n; gpu++)
        for (size_t space = 0; space < GMD_N_SPACES; space++)
            jump(replay, &replay->accounts[gpu][space], snapshot, snapshot->bytes, end_ns);
    replay->last_ns = end_ns;
}

static void play_work(const struct replay *replay, const Gmd__ActivityBatch *batch)
{
    const struct gmd_proc *proc = replay->proc;
    uint64_t start_ns = batch->base_ns;

    for (size_t i = 0; i < batch->n_work; i++) {
        const struct gmd_holding *gpu =
            gmd_proc_gpu(proc, proc->works.items[batch->work[i] - 1].gpu);
        bool is_timed = gmd_duration_is_usable(batch->duration_ns[i]);

        start_ns += (uint64_t)batch->start_delta_ns[i];
        struct gmd_work_step step = {
            .start_ns = is_timed ? start_ns : 0,
            .duration_ns = is_timed ? batch->duration_ns[i] : 0,
            .work = batch->work[i],
            .stream = batch->stream[i],
            .bytes = batch->bytes[i],
            .grid = {batch->grid_x[i], batch->grid_y[i], batch->grid_z[i]},
            .block = {batch->block_x[i], batch->block_y[i], batch->block_z[i]},
        };
        if (gmd_holding_matches(replay->export->options->selector.gpu, gpu))
            replay->listener->work(replay->listener->context, &step);
    }
}

static void play_spans(const struct replay *replay, const Gmd__SpanBatch *batch)
{
    for (size_t i = 0; i < batch->n_region; i++)
        replay->listener->span(replay->listener->context,
                               &(struct gmd_span){.start_ns = batch->start_ns[i],
                                                  .duration_ns = batch->duration_ns[i],
                                                  .region = batch->region[i],
                                                  .thread = batch->thread[i]});
}

static void play_report(struct replay *replay, const Gmd__Report *report)
{
    if (report->body_case == GMD__REPORT__BODY_MEMORY)
        play_memory(replay, report->memory);
    else if (report->body_case == GMD__REPORT__BODY_SNAPSHOT)
        play_snapshot(replay, report->snapshot);
    else if (report->body_case == GMD__REPORT__BODY_ACTIVITY && replay->listener->work)
        play_work(replay, report->activity);
    else if (report->body_case == GMD__REPORT__BODY_SPANS && replay->listener->span)
        play_spans(replay, report->spans);
    else if (report->body_case == GMD__REPORT__BODY_COUNTERS && replay->listener->counters)
        replay->listener->counters(replay->listener->context, report->counters);
}

int gmd_replay(struct gmd_export *export, const struct gmd_reel *reel,
               const struct gmd_listener *listener)
{
    const struct gmd_proc *proc = reel->proc;
    struct replay *replay = gmd_must(calloc(1, sizeof(*replay)));
    int r = 0;

    replay->export = export;
    replay->proc = proc;
    replay->listener = listener;
    replay->last_ns = proc->state.start_ns;
    replay->sites = gmd_must(calloc(proc->sites.n + 1, sizeof(*replay->sites)));
    for (uint32_t id = 1; id <= proc->sites.n; id++) {
        const struct gmd_proc_site *site = &proc->sites.items[id - 1];
        if (gmd_export_covers(export, proc, id))
            replay->sites[id].account = &replay->accounts[site->gpu][gmd_kind_space(site->kind)];
    }

    play_past(replay, reel);
    for (size_t i = 0; r == 0 && i < reel->reports.n && !ferror(export->file); i++) {
        Gmd__Report *report =
            gmd_spool_read(&export->spool, &reel->reports.items[i], export->error);
        if (report)
            play_report(replay, report);
        else
            r = -EIO;
        gmd__report__free_unpacked(report, NULL);
        gmd_progress_add(&export->progress, reel->reports.items[i].size_bytes);
    }
    release_held(replay);
    free(replay->sites);
    free(replay);
    return r;
}
