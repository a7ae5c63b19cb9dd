/* When regions were open, on the way to the sender. What has no room is dropped and counted. */
#ifndef GMD_INJECTOR_LEDGER_SPANS_H
#define GMD_INJECTOR_LEDGER_SPANS_H

#include <stddef.h>
#include <stdint.h>

struct gmd_closed_region {
    uint64_t start_ns;
    uint64_t duration_ns;
    uint32_t region;
    uint32_t thread;
};

struct gmd_spans {
    const struct gmd_closed_region *items; /* Valid until the next gmd_spans_take. */
    size_t n_items;
    uint64_t n_dropped; /* Since the last time. */
};

/* Takes the ledger's lock itself. */
void gmd_spans_add(const struct gmd_closed_region *span);

struct gmd_spans gmd_spans_take(void);

#endif
