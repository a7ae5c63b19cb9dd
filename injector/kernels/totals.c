#include "injector/kernels/totals.h"

#include "common/array.h"
#include "injector/kernels/rows.h"
#include "injector/stream/encode.h"

#define BATCH_WORKS 256U

static struct {
    size_t n_works;
    uint32_t work[BATCH_WORKS];
    uint64_t count[BATCH_WORKS];
    uint64_t n_timed[BATCH_WORKS];
    uint64_t estimated_ns[BATCH_WORKS];
    uint64_t min_ns[BATCH_WORKS];
    uint64_t max_ns[BATCH_WORKS];
    uint32_t shape[6][BATCH_WORKS];
} batch;

static int encode_batch(struct gmd_buffer *out)
{
    size_t n = batch.n_works;
    Gmd__LaunchTotals message = GMD__LAUNCH_TOTALS__INIT;

    message.work = batch.work;
    message.count = batch.count;
    message.n_timed = batch.n_timed;
    message.estimated_ns = batch.estimated_ns;
    message.min_ns = batch.min_ns;
    message.max_ns = batch.max_ns;
    message.grid_x = batch.shape[0];
    message.grid_y = batch.shape[1];
    message.grid_z = batch.shape[2];
    message.block_x = batch.shape[3];
    message.block_y = batch.shape[4];
    message.block_z = batch.shape[5];
    message.n_work = message.n_count = message.n_n_timed = message.n_estimated_ns = n;
    message.n_min_ns = message.n_max_ns = message.n_grid_x = message.n_grid_y = n;
    message.n_grid_z = message.n_block_x = message.n_block_y = message.n_block_z = n;
    batch.n_works = 0;
    return n > 0 ? gmd_encode_report(out, &GMD_REPORT(LAUNCHES, launches, &message)) : 0;
}

/* Returns one of the work's rows that has changed, or NULL. Each then counts as sent. */
static const struct gmd_kernel_row *take_changes(struct gmd_kernel_row *first)
{
    const struct gmd_kernel_row *changed = NULL;

    for (struct gmd_kernel_row *row = first; row; row = row->next) {
        uint64_t count = row->count;
        if (count != row->sent_count || (!changed && row->times.n_timed != row->sent_n_timed))
            changed = row;
        row->sent_count = count;
        row->sent_n_timed = row->times.n_timed;
    }
    return changed;
}

static void add_to_batch(const struct gmd_kernel_row *first, const struct gmd_kernel_row *recent)
{
    struct gmd_times times = {.min_ns = UINT64_MAX};
    uint64_t count = 0;

    for (const struct gmd_kernel_row *row = first; row; row = row->next) {
        count += row->sent_count;
        if (row->times.n_timed == 0)
            continue;
        times.n_timed += row->times.n_timed;
        times.min_ns = GMD_MIN(times.min_ns, row->times.min_ns);
        times.max_ns = GMD_MAX(times.max_ns, row->times.max_ns);
        times.weight += (double)row->sent_count;
        times.sum_ns += (double)row->sent_count * row->times.sum_ns / row->times.weight;
    }
    if (count == 0)
        return;

    /* Rows that were never timed are taken to be like the others. */
    size_t i = batch.n_works++;
    batch.work[i] = first->work;
    batch.count[i] = count;
    batch.n_timed[i] = times.weight > 0 ? GMD_MIN(times.n_timed, count) : 0;
    batch.estimated_ns[i] =
        batch.n_timed[i] ? (uint64_t)(times.sum_ns / times.weight * (double)count) : 0;
    batch.min_ns[i] = batch.n_timed[i] ? times.min_ns : 0;
    batch.max_ns[i] = times.max_ns;
    for (size_t axis = 0; axis < GMD_COUNT(batch.shape); axis++)
        batch.shape[axis][i] = recent->shape[axis];
}

int gmd_launch_totals_encode(struct gmd_buffer *out, bool is_new_connection)
{
    size_t n_rows;
    struct gmd_kernel_row *rows = gmd_rows_lock(&n_rows);
    int r = 0;

    for (struct gmd_kernel_row *row = rows; r == 0 && row < rows + n_rows; row++) {
        if (!row->is_first)
            continue;
        const struct gmd_kernel_row *changed = take_changes(row);
        if (changed || is_new_connection)
            add_to_batch(row, changed ? changed : row);
        if (batch.n_works == BATCH_WORKS)
            r = encode_batch(out);
    }
    gmd_rows_unlock();
    return r < 0 ? r : encode_batch(out);
}
