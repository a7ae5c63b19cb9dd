#include "counters/api/totals.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "common/common.h"
#include "counters/collector/filter.h"

static struct gmd_kernel_total *add_kernel(struct gmd_kernel_totals *totals, const char *symbol,
                                           size_t n_metrics)
{
    if (gmd_array_reserve(&totals->items, &totals->capacity, totals->n_items + 1,
                          sizeof(struct gmd_kernel_total *)) < 0)
        return NULL;

    struct gmd_kernel_total *kernel =
        calloc(1, sizeof(*kernel) + n_metrics * sizeof(kernel->metrics[0]));
    if (!kernel || !(kernel->name = gmd_filter_readable_name(symbol))) {
        free(kernel);
        return NULL;
    }
    totals->items[totals->n_items++] = kernel;
    return kernel;
}

int gmd_kernel_totals_add(struct gmd_kernel_totals *totals, const char *symbol,
                          const struct gmd_metric_plan *plan, const struct gmd_metric_value *values)
{
    struct gmd_kernel_total **known =
        gmd_map_put(&totals->by_symbol, gmd_hash(symbol, strlen(symbol), 0));
    if (known && !*known)
        *known = add_kernel(totals, symbol, plan->n_metrics);
    if (!known || !*known)
        return -ENOMEM;

    struct gmd_kernel_total *kernel = *known;
    kernel->n_launches++;
    for (size_t i = 0; i < plan->n_metrics; i++) {
        kernel->metrics[i].rollup = plan->metrics[i].rollup;
        gmd_metric_value_add(&kernel->metrics[i].value, values[i], plan->metrics[i].rollup);
    }
    return 0;
}

void gmd_kernel_totals_deinit(struct gmd_kernel_totals *totals)
{
    for (size_t i = 0; i < totals->n_items; i++) {
        free(totals->items[i]->name);
        free(totals->items[i]);
    }
    free(totals->items);
    gmd_map_deinit(&totals->by_symbol);
    *totals = GMD_KERNEL_TOTALS_INIT;
}
