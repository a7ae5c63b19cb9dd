/* What each GPU held at the recent samples. A tick is the clock divided by the interval. */
#ifndef GMD_CLI_TOP_TRENDS_H
#define GMD_CLI_TOP_TRENDS_H

#include "cli/base/answer.h"

#define GMD_TREND_TICKS 512U

struct gmd_trend;

/* Zero means empty. */
struct gmd_trends {
    struct gmd_trend *items;
    size_t n_items;
    size_t capacity;
    uint64_t first_tick;
};

/* Takes a list of DEVICE. */
void gmd_trends_add(struct gmd_trends *trends, json_object *devices, uint64_t tick);

/* The most that was seen in that tick, or GMD_UNKNOWN. */
int64_t gmd_trends_get(const struct gmd_trends *trends, json_object *device, uint64_t tick);

void gmd_trends_deinit(struct gmd_trends *trends);

#endif
