/* A bar and a trend for each GPU. */
#ifndef GMD_CLI_TOP_GAUGES_H
#define GMD_CLI_TOP_GAUGES_H

#include "cli/render/screen.h"
#include "cli/top/trends.h"

struct gmd_gauges {
    json_object *devices; /* A list of DEVICE. */
    const struct gmd_trends *trends;
    uint64_t tick; /* Of the last column. */
    uint64_t interval_ns;
};

/* Takes max_lines at most. Trends are tall where there is room, else beside the bars. */
void gmd_draw_gauges(struct gmd_screen *screen, const struct gmd_gauges *gauges, size_t max_lines);

#endif
