/* Gathers rows into the columns of one LaunchTotals. */
#ifndef GMD_PROTO_LAUNCH_COLUMNS_H
#define GMD_PROTO_LAUNCH_COLUMNS_H

#include <stddef.h>
#include <stdint.h>

#include "proto/report.pb-c.h"

#define GMD_LAUNCH_ROWS_MAX 256U

/* A row of LaunchTotals. */
struct gmd_launch_totals {
    uint64_t count;
    uint64_t n_timed; /* At most count. With 0 the three times are 0 too. */
    uint64_t estimated_ns;
    uint64_t min_ns;
    uint64_t max_ns;
    uint32_t grid[3];
    uint32_t block[3];
};

/* Zero at first. */
struct gmd_launch_columns {
    size_t n_rows;
    uint32_t work[GMD_LAUNCH_ROWS_MAX];
    uint64_t count[GMD_LAUNCH_ROWS_MAX];
    uint64_t n_timed[GMD_LAUNCH_ROWS_MAX];
    uint64_t estimated_ns[GMD_LAUNCH_ROWS_MAX];
    uint64_t min_ns[GMD_LAUNCH_ROWS_MAX];
    uint64_t max_ns[GMD_LAUNCH_ROWS_MAX];
    uint32_t grid[3][GMD_LAUNCH_ROWS_MAX];
    uint32_t block[3][GMD_LAUNCH_ROWS_MAX];
};

/* They must not be full. */
static inline void gmd_launch_columns_add(struct gmd_launch_columns *columns, uint32_t work,
                                          const struct gmd_launch_totals *totals)
{
    size_t i = columns->n_rows++;

    columns->work[i] = work;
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

/* Empties them. The message points into them, and is good until the next row is added. */
static inline Gmd__LaunchTotals gmd_launch_columns_take(struct gmd_launch_columns *columns)
{
    Gmd__LaunchTotals message = GMD__LAUNCH_TOTALS__INIT;
    size_t n = columns->n_rows;

    message.n_work = message.n_count = message.n_n_timed = n;
    message.n_estimated_ns = message.n_min_ns = message.n_max_ns = n;
    message.n_grid_x = message.n_grid_y = message.n_grid_z = n;
    message.n_block_x = message.n_block_y = message.n_block_z = n;
    message.work = columns->work;
    message.count = columns->count;
    message.n_timed = columns->n_timed;
    message.estimated_ns = columns->estimated_ns;
    message.min_ns = columns->min_ns;
    message.max_ns = columns->max_ns;
    message.grid_x = columns->grid[0];
    message.grid_y = columns->grid[1];
    message.grid_z = columns->grid[2];
    message.block_x = columns->block[0];
    message.block_y = columns->block[1];
    message.block_z = columns->block[2];
    columns->n_rows = 0;
    return message;
}

#endif
