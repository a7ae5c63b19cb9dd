/* The launches that the injector's hooks have counted. */
#include "common/common.h"
#include "model/ingest/ingest.h"

static bool columns_agree(const Gmd__LaunchTotals *batch)
{
    size_t n = batch->n_work;

    return batch->n_count == n && batch->n_n_timed == n && batch->n_estimated_ns == n &&
           batch->n_min_ns == n && batch->n_max_ns == n && batch->n_grid_x == n &&
           batch->n_grid_y == n && batch->n_grid_z == n && batch->n_block_x == n &&
           batch->n_block_y == n && batch->n_block_z == n;
}

static int check_batch(const struct gmd_proc *proc, const Gmd__LaunchTotals *batch,
                       struct gmd_error *error)
{
    if (!columns_agree(batch))
        return GMD_BAD_EVENT(error, "the columns of the launch totals differ in length");
    for (size_t i = 0; i < batch->n_work; i++) {
        uint32_t id = batch->work[i];
        if (!gmd_id_is_defined(id, proc->defined.works.n) ||
            proc->defined.works.items[id - 1].type != GMD__WORK_TYPE__WORK_TYPE_KERNEL)
            return GMD_BAD_EVENT(error, "the launch totals name work %u, which is no kernel", id);
    }
    return 0;
}

static struct gmd_launch_totals read_row(const Gmd__LaunchTotals *batch, size_t i)
{
    struct gmd_launch_totals totals = {
        .count = batch->count[i],
        .n_timed = GMD_MIN(batch->n_timed[i], batch->count[i]),
        .grid = {batch->grid_x[i], batch->grid_y[i], batch->grid_z[i]},
        .block = {batch->block_x[i], batch->block_y[i], batch->block_z[i]},
    };

    if (totals.n_timed > 0) {
        totals.estimated_ns = batch->estimated_ns[i];
        totals.min_ns = batch->min_ns[i];
        totals.max_ns = batch->max_ns[i];
    }
    return totals;
}

int gmd_apply_launches(struct gmd_proc *proc, const Gmd__LaunchTotals *batch, uint64_t time_ns,
                       struct gmd_error *error)
{
    int r = check_batch(proc, batch, error);

    for (size_t i = 0; r == 0 && i < batch->n_work; i++) {
        struct gmd_proc_work *work = &proc->defined.works.items[batch->work[i] - 1];
        struct gmd_process_gpu *proc_gpu = gmd_proc_gpu(proc, work->gpu);

        /* A new connection repeats the totals, and a time may come long after its launch. */
        if (proc_gpu && batch->count[i] > work->launches.count) {
            proc_gpu->state.last_work_ns = time_ns;
            proc_gpu->state.used = true;
        }
        work->launches = read_row(batch, i);
    }
    return r;
}
