/* Snapshots: the ledger's totals replace ours, and the change log gets a gap. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "common/common.h"
#include "model/ingest/emit.h"
#include "model/ingest/ingest.h"
#include "model/state/meters.h"

/* A snapshot's figures by site id - 1, checked against its accounts. */
struct totals {
    const Gmd__Snapshot *snapshot;
    struct gmd_tally *tallies;
};

static struct gmd_space_account *find_space(struct gmd_proc *proc,
                                            const Gmd__AccountTotals *account)
{
    if ((unsigned)account->space >= GMD_N_SPACES ||
        (gmd_space_is_on_gpu(account->space) &&
         !gmd_id_is_defined(account->gpu, proc->defined.gpus.n)))
        return NULL;
    return gmd_proc_find_space(proc, account->gpu, account->space);
}

/* An account that the snapshot leaves out is all zero. */
static struct gmd_account find_account(struct gmd_proc *proc, const Gmd__Snapshot *snapshot,
                                       const struct gmd_space_account *space)
{
    for (size_t i = 0; i < snapshot->n_accounts; i++) {
        const Gmd__AccountTotals *account = snapshot->accounts[i];
        if (find_space(proc, account) == space)
            return (struct gmd_account){.bytes = account->bytes,
                                        .peak_bytes = account->peak_bytes,
                                        .peak_ns = account->peak_ns};
    }
    return (struct gmd_account){0};
}

static bool is_plausible(struct gmd_amount amount)
{
    return amount.bytes <= GMD_BYTES_MAX && amount.count <= INT32_MAX;
}

static int read_sites(const struct gmd_proc *proc, struct totals *totals, struct gmd_error *error)
{
    const Gmd__Snapshot *snapshot = totals->snapshot;
    size_t n = snapshot->n_site;

    if (snapshot->n_bytes != n || snapshot->n_count != n || snapshot->n_peak_bytes != n ||
        snapshot->n_peak_count != n || snapshot->n_reclaimed_bytes != n ||
        snapshot->n_reclaimed_count != n)
        return GMD_BAD_EVENT(error, "the columns of a snapshot differ in length");

    for (size_t i = 0; i < n; i++) {
        if (!gmd_id_is_defined(snapshot->site[i], proc->defined.sites.n))
            return GMD_BAD_EVENT(error, "a snapshot names site %u, which is not defined",
                                 snapshot->site[i]);
        struct gmd_tally *tally = &totals->tallies[snapshot->site[i] - 1];
        *tally = (struct gmd_tally){
            .live = {snapshot->bytes[i], snapshot->count[i]},
            .saved = {snapshot->peak_bytes[i], snapshot->peak_count[i]},
            .reclaimed = {snapshot->reclaimed_bytes[i], snapshot->reclaimed_count[i]},
        };
        if (!is_plausible(tally->live) || !is_plausible(tally->saved) ||
            tally->reclaimed.bytes > INT64_MAX)
            return GMD_BAD_EVENT(error, "a snapshot has a figure beyond any GPU");
    }
    return 0;
}

static bool adds_up(struct gmd_proc *proc, const struct totals *totals,
                    const struct gmd_space_account *space)
{
    struct gmd_account account = find_account(proc, totals->snapshot, space);
    uint64_t bytes = 0;
    uint64_t peak_bytes = 0;

    for (size_t i = 0; space->n_sites > 0 && i < proc->defined.sites.n; i++) {
        if (proc->defined.sites.items[i].space != space)
            continue;
        bytes = gmd_add_saturating(bytes, totals->tallies[i].live.bytes);
        peak_bytes = gmd_add_saturating(peak_bytes, totals->tallies[i].saved.bytes);
    }
    return bytes == account.bytes && peak_bytes == account.peak_bytes && bytes <= peak_bytes &&
           peak_bytes <= GMD_BYTES_MAX;
}

/* The caller frees totals->tallies, after a failure too. */
static int read_totals(struct gmd_proc *proc, struct totals *totals, struct gmd_error *error)
{
    const Gmd__Snapshot *snapshot = totals->snapshot;

    if (snapshot->time_ns > INT64_MAX)
        return GMD_BAD_EVENT(error, "the time of a snapshot overflows");
    if (snapshot->n_accounts > (proc->defined.gpus.n + 1) * GMD_N_SPACES)
        return GMD_BAD_EVENT(error, "a snapshot has more accounts than the process");
    for (size_t i = 0; i < snapshot->n_accounts; i++)
        if (!find_space(proc, snapshot->accounts[i]) && snapshot->accounts[i]->peak_bytes > 0)
            return GMD_BAD_EVENT(error, "a snapshot names a GPU or space that is not defined");

    totals->tallies = calloc(proc->defined.sites.n + 1, sizeof(*totals->tallies));
    if (!totals->tallies)
        return -ENOMEM;
    int r = read_sites(proc, totals, error);

    const struct gmd_space_account *space;
    for (size_t i = 0; r == 0 && (space = gmd_proc_space(proc, i)); i++)
        if (!adds_up(proc, totals, space))
            r = GMD_BAD_EVENT(error, "the sites of a snapshot do not add up to its accounts");
    return r;
}

/* All epochs become 0, so each site's saved amount is its amount at the peak. */
static void replace_totals(struct gmd_proc *proc, const struct totals *totals)
{
    struct gmd_space_account *space;

    for (size_t i = 0; (space = gmd_proc_space(proc, i)); i++) {
        space->account = find_account(proc, totals->snapshot, space);
        memset(space->kind_bytes, 0, sizeof(space->kind_bytes));
    }
    for (size_t i = 0; i < proc->defined.sites.n; i++) {
        struct gmd_proc_site *site = &proc->defined.sites.items[i];
        site->tally = totals->tallies[i];
        site->space->kind_bytes[site->kind] += site->tally.live.bytes;
    }
    gmd_meters_recount(proc);
}

enum step {
    OLD_TO_NEW,
    OLD_TO_PEAK,
    PEAK_TO_NEW
};

/* Records are of bytes, so a change in the number of allocations alone is left out. */
static void emit_point(const struct gmd_proc *proc, const struct gmd_change *changes, size_t n)
{
    while (n > 0 && changes[n - 1].bytes == 0)
        n--;
    for (size_t i = 0; i < n; i++)
        if (changes[i].bytes != 0)
            GMD_EMIT_RECORD(proc, .type = GMD_RECORD_MEMORY,
                            .memory = {.time_ns = changes[i].time_ns,
                                       .bytes = (int64_t)changes[i].bytes,
                                       .site = changes[i].site,
                                       .op = GMD_MEMORY_CHANGE,
                                       .continues = i + 1 < n});
}

static void add_point(struct gmd_proc *proc, struct gmd_space_account *space,
                      const struct totals *totals, enum step step, uint64_t time_ns)
{
    struct gmd_change_log *log = &space->log;
    size_t first = log->n_changes;

    for (size_t i = 0; i < proc->defined.sites.n; i++) {
        const struct gmd_proc_site *site = &proc->defined.sites.items[i];
        const struct gmd_tally *tally = &totals->tallies[i];
        struct gmd_amount from = step == PEAK_TO_NEW ? tally->saved : site->tally.live;
        struct gmd_amount to = step == OLD_TO_PEAK ? tally->saved : tally->live;

        if (site->space == space && (from.bytes != to.bytes || from.count != to.count))
            log->changes[log->n_changes++] =
                (struct gmd_change){.time_ns = time_ns,
                                    .bytes = to.bytes - from.bytes,
                                    .count = (uint32_t)(to.count - from.count),
                                    .site = (uint32_t)i + 1,
                                    .flags = GMD_CHANGE_MERGED | GMD_CHANGE_CONTINUES};
    }
    if (log->n_changes > first)
        log->changes[log->n_changes - 1].flags = GMD_CHANGE_MERGED;
    emit_point(proc, log->changes + first, log->n_changes - first);
}

static bool has_new_peak(struct gmd_proc *proc, const Gmd__Snapshot *snapshot,
                         const struct gmd_space_account *space)
{
    return find_account(proc, snapshot, space).peak_bytes > space->account.peak_bytes;
}

struct new_peak {
    struct gmd_space_account *space;
    uint64_t time_ns;
};

/* A peak that fell in the gap still gets its point. Points are added in order of time. */
static void bridge_gap(struct gmd_proc *proc, const struct totals *totals, uint64_t end_ns)
{
    const Gmd__Snapshot *snapshot = totals->snapshot;
    struct new_peak peaks[(GMD_GPUS_MAX + 1) * GMD_N_SPACES];
    size_t n_peaks = 0;
    struct gmd_space_account *space;

    for (size_t i = 0; (space = gmd_proc_space(proc, i)); i++) {
        if (!has_new_peak(proc, snapshot, space))
            continue;
        uint64_t time_ns = find_account(proc, snapshot, space).peak_ns;
        size_t at = n_peaks++;
        for (; at > 0 && peaks[at - 1].time_ns > time_ns; at--)
            peaks[at] = peaks[at - 1];
        peaks[at] = (struct new_peak){space, time_ns};
    }
    for (size_t i = 0; i < n_peaks; i++)
        add_point(proc, peaks[i].space, totals, OLD_TO_PEAK,
                  GMD_MIN(GMD_MAX(peaks[i].time_ns, proc->state.last_record_ns), end_ns));
    for (size_t i = 0; (space = gmd_proc_space(proc, i)); i++)
        if (space->n_sites > 0)
            add_point(proc, space, totals,
                      has_new_peak(proc, snapshot, space) ? PEAK_TO_NEW : OLD_TO_NEW, end_ns);
}

/* Of the moments in a gap, only the one of a new peak is known. */
static void bridge_recent(struct gmd_proc *proc, struct gmd_process_gpu *proc_gpu,
                          const Gmd__Snapshot *snapshot, uint64_t end_ns)
{
    const struct gmd_space_account *space = &proc_gpu->spaces[GMD__SPACE__SPACE_DEVICE];
    struct gmd_account account = find_account(proc, snapshot, space);

    if (account.peak_bytes > space->account.peak_bytes) {
        end_ns = GMD_MIN(account.peak_ns, end_ns);
        gmd_recent_note(&proc_gpu->recent_allocated, end_ns, account.peak_bytes);
    }
    gmd_recent_note(&proc_gpu->recent_allocated, end_ns, account.bytes);
}

static void add_gap(struct gmd_proc *proc, uint64_t start_ns, uint64_t end_ns)
{
    /* When the list is full, the last gap grows: more is called unknown, never less. */
    if (proc->gaps.n == 0 ||
        (proc->gaps.n < GMD_GAPS_MAX && start_ns > proc->gaps.times_ns[proc->gaps.n - 1][1]))
        proc->gaps.times_ns[proc->gaps.n++][0] = start_ns;
    proc->gaps.times_ns[proc->gaps.n - 1][1] = end_ns;
}

static void close_gap(struct gmd_proc *proc, const Gmd__Snapshot *snapshot, uint64_t end_ns)
{
    Gmd__ProcessState *state = &proc->state;
    uint64_t start_ns = state->last_record_ns ? state->last_record_ns : state->start_ns;

    if (snapshot->gap_start_ns)
        start_ns = GMD_MIN(start_ns, snapshot->gap_start_ns);
    add_gap(proc, GMD_MIN(start_ns, end_ns), end_ns);
    if (!state->last_record_ns)
        state->history_since_ns = end_ns;
    state->last_record_ns = end_ns;
    state->awaits_snapshot = state->has_dropped = false;
    state->snapshot_since_status = true;
    gmd_clear_refusal(proc);
}

int gmd_apply_snapshot(struct gmd_proc *proc, const Gmd__Snapshot *snapshot,
                       struct gmd_error *error)
{
    struct totals totals = {.snapshot = snapshot};
    struct gmd_space_account *space;

    int r = read_totals(proc, &totals, error);
    for (size_t i = 0; r == 0 && (space = gmd_proc_space(proc, i)); i++)
        r = gmd_space_make_room(proc, space, 2 * space->n_sites);
    if (r == 0) {
        uint64_t end_ns = GMD_MAX(snapshot->time_ns, proc->state.last_record_ns);
        bridge_gap(proc, &totals, end_ns);
        for (size_t i = 0; i < proc->defined.gpus.n; i++)
            bridge_recent(proc, proc->defined.gpus.items[i], snapshot, end_ns);
        replace_totals(proc, &totals);
        close_gap(proc, snapshot, end_ns);
    }
    free(totals.tallies);
    return r;
}

int gmd_apply_totals(struct gmd_proc *proc, const Gmd__Snapshot *snapshot, struct gmd_error *error)
{
    struct totals totals = {.snapshot = snapshot};

    int r = read_totals(proc, &totals, error);
    if (r == 0)
        replace_totals(proc, &totals);
    free(totals.tallies);
    return r;
}

void gmd_restore_gaps(struct gmd_proc *proc, const Gmd__ProcessCheckpoint *saved)
{
    proc->gaps.n = saved->n_gaps_ns / 2;
    for (size_t i = 0; i < saved->n_gaps_ns; i++)
        proc->gaps.times_ns[i / 2][i % 2] = saved->gaps_ns[i];
}
