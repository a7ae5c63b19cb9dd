/* The launches that the injector's hooks have counted: taking them in, and giving them back. */
#include <stdlib.h>

#include "common/array.h"
#include "daemon/model/apply.h"
#include "daemon/model/dump.h"

#define ROWS_PER_EVENT 2048U

struct columns {
    uint32_t work[ROWS_PER_EVENT];
    uint64_t count[ROWS_PER_EVENT];
    uint64_t n_timed[ROWS_PER_EVENT];
    uint64_t estimated_ns[ROWS_PER_EVENT];
    uint64_t min_ns[ROWS_PER_EVENT];
    uint64_t max_ns[ROWS_PER_EVENT];
    uint32_t grid[3][ROWS_PER_EVENT];
    uint32_t block[3][ROWS_PER_EVENT];
};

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
        if (!gmd_id_is_defined(id, proc->works.n) ||
            proc->works.items[id - 1].type != GMD__WORK_TYPE__WORK_TYPE_KERNEL)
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
        struct gmd_proc_work *work = &proc->works.items[batch->work[i] - 1];
        struct gmd_holding *holding = gmd_proc_gpu(proc, work->gpu);

        /* A new connection repeats the totals, and a time may come long after its launch. */
        if (holding && batch->count[i] > work->launches.count) {
            holding->state.last_work_ns = time_ns;
            holding->state.used = true;
        }
        work->launches = read_row(batch, i);
    }
    return r;
}

static void write_row(struct columns *columns, size_t i, const struct gmd_proc_work *work)
{
    const struct gmd_launch_totals *totals = &work->launches;

    columns->work[i] = work->totals.work;
    columns->count[i] = totals->count;
    columns->n_timed[i] = totals->n_timed;
    columns->estimated_ns[i] = totals->estimated_ns;
    columns->min_ns[i] = totals->min_ns;
    columns->max_ns[i] = totals->max_ns;
    for (size_t axis = 0; axis < 3; axis++) {
        columns->grid[axis][i] = totals->grid[axis];
        columns->block[axis][i] = totals->block[axis];
    }
}

static int dump_rows(const struct gmd_dump *dump, struct columns *columns, size_t n)
{
    Gmd__LaunchTotals batch = GMD__LAUNCH_TOTALS__INIT;
    Gmd__Report report = GMD__REPORT__INIT;

    batch.n_work = batch.n_count = batch.n_n_timed = n;
    batch.n_estimated_ns = batch.n_min_ns = batch.n_max_ns = n;
    batch.n_grid_x = batch.n_grid_y = batch.n_grid_z = n;
    batch.n_block_x = batch.n_block_y = batch.n_block_z = n;
    batch.work = columns->work;
    batch.count = columns->count;
    batch.n_timed = columns->n_timed;
    batch.estimated_ns = columns->estimated_ns;
    batch.min_ns = columns->min_ns;
    batch.max_ns = columns->max_ns;
    batch.grid_x = columns->grid[0];
    batch.grid_y = columns->grid[1];
    batch.grid_z = columns->grid[2];
    batch.block_x = columns->block[0];
    batch.block_y = columns->block[1];
    batch.block_z = columns->block[2];
    report.body_case = GMD__REPORT__BODY_LAUNCHES;
    report.launches = &batch;
    return gmd_dump_report(dump, &report);
}

int gmd_dump_launches(const struct gmd_dump *dump)
{
    const struct gmd_proc *proc = dump->proc;
    struct columns *columns = malloc(sizeof(*columns));
    size_t n = 0;
    int r = columns ? 0 : -ENOMEM;

    for (size_t i = 0; r == 0 && i < proc->works.n; i++) {
        if (proc->works.items[i].launches.count > 0)
            write_row(columns, n++, &proc->works.items[i]);
        if (n == ROWS_PER_EVENT || (n > 0 && i + 1 == proc->works.n)) {
            r = dump_rows(dump, columns, n);
            n = 0;
        }
    }
    free(columns);
    return r;
}
