#include "injector/ledger/spans.h"

#include "injector/ledger/ledger.h"

#define QUEUE_SPANS 16384U

/* As the ledger's queue: one half fills while the sender reads the other. */
static struct gmd_closed_region halves[2][QUEUE_SPANS];
static unsigned filling;
static size_t n_queued;
static uint64_t n_dropped;

void gmd_spans_add(const struct gmd_closed_region *span)
{
    gmd_ledger_lock();
    if (n_queued < QUEUE_SPANS)
        halves[filling][n_queued++] = *span;
    else
        n_dropped++;
    gmd_ledger_unlock();
}

struct gmd_spans gmd_spans_take(void)
{
    struct gmd_spans taken = {halves[filling], n_queued, n_dropped};

    filling ^= 1;
    n_queued = n_dropped = 0;
    return taken;
}
