#include "injector/throttle/busy.h"

#include <string.h>

#include "common/common.h"

/* From the back, where nearly all work lands. */
static size_t count_starting_by(const struct gmd_busy *busy, uint64_t time_ns)
{
    size_t n = busy->n_spans;
    while (n > 0 && busy->spans[n - 1].start_ns > time_ns)
        n--;
    return n;
}

/* Moves the spans from `from` on, so that they begin at `to`. */
static void move_tail(struct gmd_busy *busy, size_t from, size_t to)
{
    size_t n_moved = busy->n_spans - from;
    memmove(busy->spans + to, busy->spans + from, n_moved * sizeof(busy->spans[0]));
    busy->n_spans = to + n_moved;
}

uint64_t gmd_busy_add(struct gmd_busy *busy, uint64_t start_ns, uint64_t end_ns)
{
    if (busy->n_spans == GMD_BUSY_MAX_SPANS)
        move_tail(busy, GMD_BUSY_MAX_SPANS / 4, 0);

    struct gmd_busy_span joined = {start_ns, end_ns};
    uint64_t known_ns = 0;
    size_t after = count_starting_by(busy, end_ns + GMD_BUSY_GAP_NS);
    size_t first = after;
    while (first > 0 && busy->spans[first - 1].end_ns + GMD_BUSY_GAP_NS >= start_ns) {
        const struct gmd_busy_span *span = &busy->spans[--first];
        known_ns += span->end_ns - span->start_ns;
        joined.start_ns = GMD_MIN(joined.start_ns, span->start_ns);
        joined.end_ns = GMD_MAX(joined.end_ns, span->end_ns);
    }

    move_tail(busy, after, first + 1);
    busy->spans[first] = joined;
    return joined.end_ns - joined.start_ns - known_ns;
}

bool gmd_busy_overlaps(const struct gmd_busy *busy, uint64_t start_ns, uint64_t end_ns)
{
    size_t n = count_starting_by(busy, end_ns);
    return n > 0 && busy->spans[n - 1].end_ns >= start_ns;
}
