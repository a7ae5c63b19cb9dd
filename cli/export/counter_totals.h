/* Walks the counters' totals in the answer of `kernels`, so that an export agrees with it. */
#ifndef GMD_CLI_EXPORT_COUNTER_TOTALS_H
#define GMD_CLI_EXPORT_COUNTER_TOTALS_H

#include "cli/base/message.h"

struct gmd_counter_total {
    const char *kernel; /* Demangled, and not yet printable. */
    int64_t n_measured;
    size_t metric; /* Its id, less one. */
    double value;  /* NAN if unknown. */
};

/* The selector picks one process. Warns if its counters are incomplete. Returns as gmd_ask does. */
int gmd_counter_totals_walk(struct gmd_model *model, Gmd__Selector *selector,
                            void (*visit)(void *context, const struct gmd_counter_total *total),
                            void *context, struct gmd_error *error);

#endif
