/* Memory records: the hot path into the totals and the change log. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "common/common.h"
#include "model/allocators/allocators.h"
#include "model/ingest/emit.h"
#include "model/ingest/ingest.h"
#include "model/jobs/merge.h"
#include "model/state/footprint.h"
#include "model/state/meters.h"
#include "model/state/oom.h"
#include "model/state/quota.h"

static int check_record(const struct gmd_proc_site *site, uint32_t op, uint64_t bytes,
                        struct gmd_error *error)
{
    const struct gmd_tally *tally = &site->tally;

    if (op > GMD__OP__OP_RECLAIM)
        return GMD_BAD_EVENT(error, "a memory record has the unknown operation %u", op);
    if (op == GMD__OP__OP_ALLOCATE) {
        if (bytes > GMD_BYTES_MAX - site->space->account.bytes || tally->live.count >= INT32_MAX)
            return GMD_BAD_EVENT(error, "an allocation of %" PRIu64 " bytes is beyond any GPU",
                                 bytes);
    } else if (tally->live.count == 0 || bytes > tally->live.bytes) {
        return GMD_BAD_EVENT(error, "a free of %" PRIu64 " bytes is more than its site holds",
                             bytes);
    } else if (op == GMD__OP__OP_RECLAIM && bytes > INT64_MAX - tally->reclaimed.bytes) {
        return GMD_BAD_EVENT(error, "the bytes reclaimed from one site overflow");
    }
    return 0;
}

/* The records of one sample share its time. index is the record's place in the change log. */
static inline bool joins_point(const struct gmd_proc *proc, const struct gmd_proc_site *site,
                               size_t index, uint64_t time_ns)
{
    return index > 0 && site->space->log.changes[index - 1].time_ns == time_ns &&
           gmd_space_is_in_allocator(gmd_kind_space(site->kind)) &&
           !(gmd_kind_is_tensor(site->kind) && gmd_tensors_are_exact(proc));
}

/* A free and an allocation that resize a footprint or a sum of tensors are one change in a log. */
static bool completes_change(const struct gmd_proc_site *site, uint32_t id, uint64_t time_ns)
{
    const struct gmd_change_log *log = &site->space->log;

    return (site->kind == GMD__KIND__KIND_FOOTPRINT || gmd_kind_is_tensor_sum(site->kind)) &&
           site->tally.live.count == 0 && log->n_changes > 0 &&
           log->changes[log->n_changes - 1].site == id &&
           log->changes[log->n_changes - 1].time_ns == time_ns;
}

static int apply_record(struct gmd_proc *proc, uint32_t id, uint32_t op, uint64_t bytes,
                        uint64_t time_ns, struct gmd_error *error)
{
    if (!gmd_id_is_defined(id, proc->defined.sites.n))
        return GMD_BAD_EVENT(error, "a memory record names site %u, which is not defined", id);

    struct gmd_proc_site *site = &proc->defined.sites.items[id - 1];
    struct gmd_space_account *space = site->space;
    struct gmd_change_log *log = &space->log;
    int r = check_record(site, op, bytes, error);
    bool completes = completes_change(site, id, time_ns);
    if (r == 0 && !completes && log->n_changes == log->capacity)
        r = gmd_space_make_room(proc, space, 1);
    if (r < 0)
        return r;

    bool adds = op == GMD__OP__OP_ALLOCATE;
    uint64_t change_bytes = adds ? bytes : 0 - bytes;
    if (completes) {
        log->changes[log->n_changes - 1].bytes += change_bytes;
        log->changes[log->n_changes - 1].count++;
    } else {
        if (joins_point(proc, site, log->n_changes, time_ns))
            log->changes[log->n_changes - 1].flags |= GMD_CHANGE_CONTINUES;
        log->changes[log->n_changes++] = (struct gmd_change){
            .time_ns = time_ns, .bytes = change_bytes, .count = adds ? 1 : UINT32_MAX, .site = id};
    }
    space->kind_bytes[site->kind] += change_bytes;

    if (adds) {
        gmd_tally_add(&site->tally, &space->account, bytes, time_ns);
        if (proc->ooms.may_recover)
            gmd_proc_note_success(proc, id, bytes, time_ns);
    } else if (op == GMD__OP__OP_FREE) {
        gmd_tally_remove(&site->tally, &space->account, bytes);
    } else {
        gmd_tally_reclaim(&site->tally, &space->account, bytes);
        log->changes[log->n_changes - 1].flags |= GMD_CHANGE_RECLAIM;
        if (proc->state.goodbye_ns) {
            log->changes[log->n_changes - 1].flags |= GMD_CHANGE_AT_EXIT;
            site->exit_reclaimed.bytes += bytes;
            site->exit_reclaimed.count++;
        }
    }
    struct gmd_process_gpu *proc_gpu = gmd_proc_gpu(proc, site->gpu);
    if (proc_gpu && !gmd_footprint_is_kept(proc_gpu))
        gmd_footprint_note_record(proc_gpu);
    if (proc->model->options.totals_only)
        return 0;

    gmd_meters_change(proc, site, (int64_t)change_bytes);
    if (proc_gpu)
        gmd_recent_note(&proc_gpu->recent_allocated, time_ns,
                        gmd_process_gpu_allocated_bytes(proc, proc_gpu));
    if (proc_gpu && space->job_slot)
        gmd_job_note(proc, proc_gpu, gmd_kind_space(site->kind), time_ns);
    return 0;
}

/* The record that was just applied. Inlined, it would slow the daemon, which has no listener. */
__attribute__((noinline)) static void emit_record(const struct gmd_proc *proc, uint32_t id,
                                                  uint32_t op, uint64_t bytes, uint64_t address)
{
    const struct gmd_proc_site *site = &proc->defined.sites.items[id - 1];
    size_t index = site->space->log.n_changes - 1;
    uint64_t time_ns = site->space->log.changes[index].time_ns;
    bool is_sum = gmd_kind_is_tensor_sum(site->kind);

    if (site->kind == GMD__KIND__KIND_FOOTPRINT)
        return;
    GMD_EMIT_RECORD(
        proc, .type = GMD_RECORD_MEMORY,
        .memory = {.time_ns = time_ns,
                   .bytes = op == GMD__OP__OP_ALLOCATE ? (int64_t)bytes : -(int64_t)bytes,
                   .address = is_sum ? 0 : address,
                   .site = id,
                   .op = is_sum                       ? GMD_MEMORY_CHANGE
                         : op == GMD__OP__OP_ALLOCATE ? GMD_MEMORY_ALLOCATE
                         : op == GMD__OP__OP_FREE     ? GMD_MEMORY_FREE
                                                      : GMD_MEMORY_RECLAIM,
                   .joins_previous = joins_point(proc, site, index, time_ns),
                   .is_at_exit = proc->state.goodbye_ns != 0});
}

static bool can_move(const struct gmd_proc *proc, uint32_t from_id, uint32_t to_id, uint64_t bytes,
                     bool at_peak)
{
    if (!gmd_id_is_defined(from_id, proc->defined.sites.n) ||
        !gmd_id_is_defined(to_id, proc->defined.sites.n))
        return false;

    const struct gmd_proc_site *from = &proc->defined.sites.items[from_id - 1];
    const struct gmd_proc_site *to = &proc->defined.sites.items[to_id - 1];
    struct gmd_amount peak = gmd_tally_at_peak(&from->tally, &from->space->account);
    return from->space == to->space && from->kind == to->kind && from->tally.live.count > 0 &&
           bytes <= from->tally.live.bytes && to->tally.live.count < INT32_MAX &&
           (!at_peak || (peak.count > 0 && bytes <= peak.bytes));
}

/* A label nearly always follows its allocation at once, and then counts from the start. */
static void move_in_log(struct gmd_change_log *log, uint32_t from_id, uint32_t to_id,
                        uint64_t bytes, uint64_t time_ns)
{
    struct gmd_change *next = &log->changes[log->n_changes];

    if (log->n_changes > 0 && next[-1].site == from_id && next[-1].bytes == bytes &&
        next[-1].count == 1 && next[-1].flags == 0) {
        next[-1].site = to_id;
        return;
    }
    next[0] = (struct gmd_change){.time_ns = time_ns,
                                  .bytes = 0 - bytes,
                                  .count = UINT32_MAX,
                                  .site = from_id,
                                  .flags = GMD_CHANGE_CONTINUES};
    next[1] = (struct gmd_change){.time_ns = time_ns, .bytes = bytes, .count = 1, .site = to_id};
    log->n_changes += 2;
}

static int apply_label(struct gmd_proc *proc, uint32_t from_id, uint32_t to_id, uint64_t bytes,
                       uint64_t address, bool at_peak, struct gmd_error *error)
{
    if (!can_move(proc, from_id, to_id, bytes, at_peak))
        return GMD_BAD_EVENT(error, "a label is for %" PRIu64 " bytes that site %u cannot give",
                             bytes, from_id);

    struct gmd_proc_site *from = &proc->defined.sites.items[from_id - 1];
    struct gmd_proc_site *to = &proc->defined.sites.items[to_id - 1];
    int r = gmd_space_make_room(proc, to->space, 2);
    if (r < 0)
        return r;

    gmd_tally_move(&from->tally, &to->tally, &to->space->account, bytes, at_peak);
    gmd_meters_move(proc, from, to, bytes);
    move_in_log(&to->space->log, from_id, to_id, bytes, proc->state.last_record_ns);
    GMD_EMIT_RECORD(proc, .type = GMD_RECORD_MEMORY,
                    .memory = {.time_ns = proc->state.last_record_ns,
                               .bytes = (int64_t)bytes,
                               .address = address,
                               .site = to_id,
                               .from_site = from_id,
                               .op = GMD_MEMORY_RELABEL});
    return 0;
}

/* As the injector counts them: without those of footprints. */
static size_t count_records(const struct gmd_proc *proc, const Gmd__MemoryBatch *batch)
{
    size_t n = 0;

    for (size_t i = 0; i < batch->n_site; i++)
        n += !gmd_id_is_defined(batch->site[i], proc->defined.sites.n) ||
             proc->defined.sites.items[batch->site[i] - 1].kind != GMD__KIND__KIND_FOOTPRINT;
    return n;
}

int gmd_apply_memory(struct gmd_proc *proc, const Gmd__MemoryBatch *batch, struct gmd_error *error)
{
    Gmd__ProcessState *state = &proc->state;
    size_t n = batch->n_op;

    if (batch->n_delta_ns != n || batch->n_site != n || batch->n_bytes != n ||
        batch->n_address_delta != n)
        return GMD_BAD_EVENT(error, "the columns of a memory batch differ in length");

    /* A Status is not sent for each record, so the count made follows along until the next. */
    size_t n_counted = count_records(proc, batch);
    state->memory_records_made += n_counted;
    state->memory_records_received += n_counted;
    proc->source->n_memory_records += n_counted;
    if (state->awaits_snapshot)
        return 0;

    uint64_t time_ns = batch->base_ns;
    bool has_listener = proc->model->options.on_record != NULL;
    uint64_t address = 0;
    size_t n_labels = 0;
    for (size_t i = 0; i < n; i++) {
        if (__builtin_add_overflow(time_ns, batch->delta_ns[i], &time_ns) || time_ns > INT64_MAX)
            return GMD_BAD_EVENT(error, "the time of a memory record overflows");
        state->last_record_ns = GMD_MAX(state->last_record_ns, time_ns);
        address += (uint64_t)batch->address_delta[i];

        uint32_t op = batch->op[i];
        int r;
        if (op != GMD__OP__OP_LABEL && op != GMD__OP__OP_LABEL_AT_PEAK) {
            r = apply_record(proc, batch->site[i], op, batch->bytes[i], state->last_record_ns,
                             error);
            if (has_listener && r == 0)
                emit_record(proc, batch->site[i], op, batch->bytes[i], address);
        } else if (n_labels < batch->n_from_site) {
            r = apply_label(proc, batch->from_site[n_labels++], batch->site[i], batch->bytes[i],
                            address, op == GMD__OP__OP_LABEL_AT_PEAK, error);
        } else {
            r = GMD_BAD_EVENT(error, "a label does not say which site it takes from");
        }
        if (r < 0)
            return r;
    }
    return 0;
}
