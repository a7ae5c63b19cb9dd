#include "model/ingest/log_size.h"

#include <errno.h>
#include <stdlib.h>

#include "common/common.h"
#include "model/ingest/ingest.h"
#include "model/state/footprint.h"
#include "model/state/quota.h"

#define FIRST_CHANGES 64U
/* For totals a log needs only its newest changes, which may have overtaken a failure's report. */
#define TOTALS_CHANGES 16000U
/* What a process's change log may grow to however much the others have taken. */
#define ASSURED_CHANGES 2048U
/* With hundreds of running processes, that falls to a share of this many, down to the next. */
#define ALL_ASSURED_CHANGES ((size_t)512 << 10)
#define LEAST_ASSURED_CHANGES 256U

static size_t assured_changes(const struct gmd_model *model)
{
    size_t share = ALL_ASSURED_CHANGES / GMD_MAX(model->procs.n - model->n_ended, 1);
    return GMD_MIN(GMD_MAX(share, LEAST_ASSURED_CHANGES), ASSURED_CHANGES);
}

/* One bucket must fit in half of it. */
static size_t least_changes(const struct gmd_space_account *space)
{
    return 4 * space->n_sites + 8;
}

/* Growth has been charged. */
static int resize_log(struct gmd_proc *proc, struct gmd_space_account *space, size_t capacity)
{
    struct gmd_change_log *log = &space->log;
    size_t old_bytes = log->capacity * sizeof(struct gmd_change);
    size_t new_bytes = capacity * sizeof(struct gmd_change);

    struct gmd_change *changes = realloc(log->changes, new_bytes);
    gmd_proc_refund(proc, GMD_MAX(old_bytes, new_bytes) - (changes ? new_bytes : old_bytes));
    if (!changes)
        return -ENOMEM;

    proc->ledger.n_logs += log->capacity == 0 && !gmd_space_is_view(proc, space);
    proc->model->log_bytes += new_bytes - old_bytes;
    log->changes = changes;
    log->capacity = capacity;
    return 0;
}

/* Charging for totals may shrink logs, but none that is as small as this one then is. */
static int grow_log(struct gmd_proc *proc, struct gmd_space_account *space, size_t capacity)
{
    uint64_t bytes = (capacity - space->log.capacity) * sizeof(struct gmd_change);
    int r = capacity > least_changes(space) ? gmd_proc_charge_detail(proc, bytes)
                                            : gmd_proc_charge(proc, bytes);
    return r < 0 ? r : resize_log(proc, space, capacity);
}

/* The spaces of a process share its bound. */
static size_t log_limit(const struct gmd_proc *proc, const struct gmd_space_account *space)
{
    const struct gmd_model *model = proc->model;
    size_t limit = gmd_space_log_share(proc, space, model->options.history_points);

    /* Tensors would soon fill any room, so they leave half of it to the driver's memory. */
    if (model->log_bytes >= model->options.shared_history_bytes / (space->log.keeps_lows ? 2 : 1))
        limit = GMD_MIN(limit, GMD_MAX(space->log.capacity,
                                       gmd_space_log_share(proc, space, assured_changes(model))));
    return GMD_MAX(limit, least_changes(space));
}

int gmd_space_make_room(struct gmd_proc *proc, struct gmd_space_account *space, size_t n_changes)
{
    struct gmd_change_log *log = &space->log;
    size_t needed = log->n_changes + n_changes;
    if (needed <= log->capacity)
        return 0;
    if (proc->model->options.totals_only && log->n_changes >= TOTALS_CHANGES + n_changes) {
        gmd_change_log_keep_newest(log, TOTALS_CHANGES / 4);
        return 0;
    }

    size_t limit = log_limit(proc, space);
    size_t wanted = GMD_MIN(GMD_MAX(GMD_MAX(log->capacity * 2, FIRST_CHANGES), needed), limit);
    int r = wanted > log->capacity ? grow_log(proc, space, wanted) : 0;
    /* With no memory to grow into, a coarser change log is better than a refusal. */
    bool is_held_back = r < 0 && wanted > least_changes(space);
    if (is_held_back) {
        limit = GMD_MAX(log->capacity, least_changes(space));
        r = limit > log->capacity ? grow_log(proc, space, limit) : 0;
    }
    if (r < 0 || needed <= log->capacity)
        return r;

    if (is_held_back)
        gmd_proc_note_thinned(proc);
    r = gmd_change_log_thin(log, limit / 2, proc->defined.sites.n);
    return r < 0 || limit == log->capacity ? r : resize_log(proc, space, limit);
}

static size_t spare_changes(const struct gmd_space_account *space)
{
    return space->log.capacity - GMD_MIN(space->log.capacity, least_changes(space));
}

uint64_t gmd_proc_spare_log_bytes(const struct gmd_proc *proc)
{
    const struct gmd_space_account *space;
    uint64_t n_changes = 0;

    for (size_t i = 0; (space = gmd_proc_space(proc, i)); i++)
        n_changes += spare_changes(space);
    return n_changes * sizeof(struct gmd_change);
}

int gmd_proc_shrink_logs(struct gmd_proc *proc)
{
    struct gmd_space_account *space;
    int r = 0;

    for (size_t i = 0; r == 0 && (space = gmd_proc_space(proc, i)); i++) {
        if (spare_changes(space) == 0)
            continue;
        if (space->log.n_changes > least_changes(space) / 2)
            gmd_proc_note_thinned(proc);
        r = gmd_change_log_thin(&space->log, least_changes(space) / 2, proc->defined.sites.n);
        if (r == 0)
            r = resize_log(proc, space, least_changes(space));
    }
    return r;
}
