/* Kernel, copy and memset records, summed for each kind of work. */
#include "common/common.h"
#include "model/ingest/emit.h"
#include "model/ingest/ingest.h"
#include "model/state/window.h"

#define FLUSH_DELAY_NS GMD_SECOND /* The injector's period. */
#define REMEMBERED_WAIT_MAX_NS (4 * GMD_SECOND)

static bool columns_agree(const Gmd__ActivityBatch *batch)
{
    size_t n = batch->n_work;

    return batch->n_start_delta_ns == n && batch->n_duration_ns == n && batch->n_stream == n &&
           batch->n_bytes == n && batch->n_grid_x == n && batch->n_grid_y == n &&
           batch->n_grid_z == n && batch->n_block_x == n && batch->n_block_y == n &&
           batch->n_block_z == n;
}

static void add_record(Gmd__WorkTotals *totals, const Gmd__ActivityBatch *batch, size_t i,
                       uint64_t start_ns)
{
    uint64_t duration_ns = batch->duration_ns[i];
    bool timed = gmd_duration_is_usable(duration_ns);

    totals->bytes = gmd_add_saturating(totals->bytes, batch->bytes[i]);
    if (timed) {
        totals->total_ns = gmd_add_saturating(totals->total_ns, duration_ns);
        totals->min_ns = totals->min_ns ? GMD_MIN(totals->min_ns, duration_ns) : duration_ns;
        totals->max_ns = GMD_MAX(totals->max_ns, duration_ns);
    } else {
        totals->n_bad_times++;
        start_ns = 0;
    }
    totals->count++;

    if (start_ns < totals->start_ns)
        return;
    totals->start_ns = start_ns;
    totals->grid_x = batch->grid_x[i];
    totals->grid_y = batch->grid_y[i];
    totals->grid_z = batch->grid_z[i];
    totals->block_x = batch->block_x[i];
    totals->block_y = batch->block_y[i];
    totals->block_z = batch->block_z[i];
}

static int check_batch(const struct gmd_proc *proc, const Gmd__ActivityBatch *batch,
                       struct gmd_error *error)
{
    if (!columns_agree(batch))
        return GMD_BAD_EVENT(error, "the columns of an activity batch differ in length");
    for (size_t i = 0; i < batch->n_work; i++)
        if (!gmd_id_is_defined(batch->work[i], proc->defined.works.n))
            return GMD_BAD_EVENT(error, "an activity record names work %u, which is not defined",
                                 batch->work[i]);
    return 0;
}

/*
 * The first record since records came on shows that the work queued before has run. Just after
 * another window it may be one of that window's, so the queue is taken to be as long as it was
 * then.
 */
static void note_arrival(const struct gmd_proc *proc, struct gmd_process_gpu *proc_gpu,
                         uint64_t start_ns, uint64_t time_ns)
{
    uint64_t on_ns = proc->state.kernels_watched_since_ns;

    if (on_ns && proc_gpu->recorded_start != proc->status.n_kernel_starts) {
        uint64_t wait_ns = time_ns - on_ns;
        if (wait_ns < proc_gpu->first_record_wait_ns &&
            on_ns < proc_gpu->last_record_ns + proc_gpu->first_record_wait_ns + FLUSH_DELAY_NS)
            return;
        proc_gpu->recorded_start = proc->status.n_kernel_starts;
        proc_gpu->recorded_from_ns = start_ns;
        proc_gpu->first_record_wait_ns = GMD_MIN(wait_ns, REMEMBERED_WAIT_MAX_NS);
    }
    proc_gpu->last_record_ns = time_ns;
}

/* Such a batch has only its column of works. */
static void note_use(struct gmd_proc *proc, const Gmd__ActivityBatch *batch, uint64_t time_ns)
{
    bool is_used[GMD_GPUS_MAX + 1] = {false};

    for (size_t i = 0; i < batch->n_work; i++)
        is_used[proc->defined.works.items[batch->work[i] - 1].gpu] = true;
    for (uint32_t id = 1; id <= proc->defined.gpus.n; id++) {
        if (is_used[id]) {
            gmd_proc_gpu(proc, id)->state.last_work_ns = time_ns;
            gmd_proc_gpu(proc, id)->state.used = true;
        }
    }
}

int gmd_apply_activity(struct gmd_proc *proc, const Gmd__ActivityBatch *batch, uint64_t time_ns,
                       struct gmd_error *error)
{
    int r = check_batch(proc, batch, error);
    if (r < 0) {
        proc->state.lost_activity_records = true;
        return r;
    }

    proc->state.activity_records_made += batch->n_work;
    proc->state.activity_records_received += batch->n_work;
    if (proc->model->options.totals_only) {
        note_use(proc, batch, time_ns);
        return 0;
    }

    uint64_t start_ns = batch->base_ns;
    for (size_t i = 0; i < batch->n_work; i++) {
        struct gmd_proc_work *work = &proc->defined.works.items[batch->work[i] - 1];
        struct gmd_process_gpu *proc_gpu = gmd_proc_gpu(proc, work->gpu);

        start_ns += (uint64_t)batch->start_delta_ns[i];
        add_record(&work->totals, batch, i, start_ns);

        bool is_timed = gmd_duration_is_usable(batch->duration_ns[i]);
        GMD_EMIT_RECORD(
            proc, .type = GMD_RECORD_WORK,
            .work = {.start_ns = is_timed ? start_ns : 0,
                     .duration_ns = is_timed ? batch->duration_ns[i] : 0,
                     .bytes = batch->bytes[i],
                     .work = batch->work[i],
                     .stream = batch->stream[i],
                     .grid = {batch->grid_x[i], batch->grid_y[i], batch->grid_z[i]},
                     .block = {batch->block_x[i], batch->block_y[i], batch->block_z[i]}});
        uint64_t end_ns = is_timed ? start_ns + batch->duration_ns[i] : time_ns;
        for (struct gmd_record_window *window = proc->windows; window; window = window->next) {
            Gmd__WorkTotals *left_out =
                gmd_record_window_outside(window, batch->work[i] - 1, end_ns);
            if (left_out)
                add_record(left_out, batch, i, start_ns);
        }
        if (proc_gpu) {
            /* The time of arrival: a record's own may be bad, and later errs on the safe side. */
            proc_gpu->state.last_work_ns = time_ns;
            proc_gpu->state.used = true;
            proc_gpu->recorded_to_ns = GMD_MAX(proc_gpu->recorded_to_ns, end_ns);
            note_arrival(proc, proc_gpu, is_timed ? start_ns : time_ns, time_ns);
        }
    }
    return 0;
}
