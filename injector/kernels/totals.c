#include "injector/kernels/totals.h"

#include <float.h>

#include "common/common.h"
#include "injector/base/report.h"
#include "injector/kernels/rows.h"
#include "proto/launch_columns.h"

#define MAX_MODELS 64U
#define FULL_GPU_THREADS 262144.0

static struct gmd_launch_columns batch;

static int encode_batch(struct gmd_buffer *out)
{
    Gmd__LaunchTotals message = gmd_launch_columns_take(&batch);
    return message.n_work > 0 ? gmd_encode_report(out, &GMD_REPORT(LAUNCHES, launches, &message))
                              : 0;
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

/* Smaller launches leave part of a large GPU idle, and so take about equally long. */
static double count_threads(const struct gmd_kernel_row *row)
{
    double n_threads = 1;
    for (size_t axis = 0; axis < GMD_COUNT(row->shape); axis++)
        n_threads *= row->shape[axis];
    return GMD_MAX(n_threads, FULL_GPU_THREADS);
}

/* A row that was never timed is taken to be like the timed one nearest in size, in proportion. */
static double estimate_mean_ns(const struct gmd_kernel_row *row,
                               const struct gmd_kernel_row *const *timed, size_t n_timed)
{
    if (row->times.n_timed > 0)
        return row->times.sum_ns / row->times.weight;

    double n_threads = count_threads(row);
    double least_factor = DBL_MAX;
    double mean_ns = 0;
    for (size_t i = 0; i < n_timed; i++) {
        double ratio = n_threads / count_threads(timed[i]);
        if (GMD_MAX(ratio, 1 / ratio) < least_factor) {
            least_factor = GMD_MAX(ratio, 1 / ratio);
            mean_ns = ratio * timed[i]->times.sum_ns / timed[i]->times.weight;
        }
    }
    return mean_ns;
}

static void add_to_batch(const struct gmd_kernel_row *first, const struct gmd_kernel_row *recent)
{
    const struct gmd_kernel_row *models[MAX_MODELS];
    size_t n_models = 0;
    struct gmd_times times = {.min_ns = UINT64_MAX};
    uint64_t count = 0;

    for (const struct gmd_kernel_row *row = first; row; row = row->next) {
        count += row->sent_count;
        if (row->times.n_timed == 0)
            continue;
        times.n_timed += row->times.n_timed;
        times.min_ns = GMD_MIN(times.min_ns, row->times.min_ns);
        times.max_ns = GMD_MAX(times.max_ns, row->times.max_ns);
        if (n_models < MAX_MODELS)
            models[n_models++] = row;
    }
    if (count == 0)
        return;
    for (const struct gmd_kernel_row *row = first; row; row = row->next)
        times.sum_ns += row->closed_ns + (double)(row->sent_count - row->closed_count) *
                                             estimate_mean_ns(row, models, n_models);

    struct gmd_launch_totals totals = {
        .count = count,
        .n_timed = GMD_MIN(times.n_timed, count),
        .estimated_ns = (uint64_t)times.sum_ns,
        .min_ns = times.n_timed ? times.min_ns : 0,
        .max_ns = times.max_ns,
        .grid = {recent->shape[0], recent->shape[1], recent->shape[2]},
        .block = {recent->shape[3], recent->shape[4], recent->shape[5]},
    };
    gmd_launch_columns_add(&batch, first->work, &totals);
}

int gmd_launch_totals_encode(struct gmd_buffer *out, bool is_new_connection)
{
    size_t n_rows;
    struct gmd_kernel_row *rows = gmd_rows_lock(&n_rows);
    int r = 0;

    for (struct gmd_kernel_row *row = rows; r == 0 && row < rows + n_rows; row++) {
        if (row != row->first)
            continue;
        const struct gmd_kernel_row *changed = take_changes(row);
        if (changed || is_new_connection)
            add_to_batch(row, changed ? changed : row);
        if (batch.n_rows == GMD_LAUNCH_ROWS_MAX)
            r = encode_batch(out);
    }
    gmd_rows_unlock();
    return r < 0 ? r : encode_batch(out);
}
