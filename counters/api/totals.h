/* The values of each kernel, added up over its launches. Its user does the locking. */
#ifndef GMD_COUNTERS_API_TOTALS_H
#define GMD_COUNTERS_API_TOTALS_H

#include "common/map.h"
#include "counters/metrics/metrics.h"

struct gmd_kernel_total {
    char *name;
    uint64_t n_launches;
    struct {
        struct gmd_metric_value value;
        enum gmd_rollup rollup;
    } metrics[];
};

struct gmd_kernel_totals {
    struct gmd_kernel_total **items;
    size_t n_items;
    size_t capacity;
    struct gmd_map by_symbol;
};

#define GMD_KERNEL_TOTALS_INIT                                                                     \
    (struct gmd_kernel_totals)                                                                     \
    {                                                                                              \
        .by_symbol = GMD_MAP_INIT(struct gmd_kernel_total *)                                       \
    }

/* Returns 0, or -ENOMEM with nothing added. */
__attribute__((warn_unused_result)) int
gmd_kernel_totals_add(struct gmd_kernel_totals *totals, const char *symbol,
                      const struct gmd_metric_plan *plan, const struct gmd_metric_value *values);

/* Leaves it empty and usable. */
void gmd_kernel_totals_deinit(struct gmd_kernel_totals *totals);

#endif
