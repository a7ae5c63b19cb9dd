/* One process's breakdown, stacks and kernels, as `show`, `stacks` and `kernels` draw them. */
#ifndef GMD_CLI_TOP_DETAIL_H
#define GMD_CLI_TOP_DETAIL_H

#include "cli/render/screen.h"
#include "cli/top/poller.h"

enum gmd_tab {
    GMD_TAB_OVERVIEW,
    GMD_TAB_STACKS,
    GMD_TAB_KERNELS,
    GMD_N_TABS
};

/* Set its poller up with gmd_poller_init, and the rest to zero. Must not move while it is open. */
struct gmd_detail {
    struct gmd_poller poller;
    Gmd__Selector selector;
    bool is_open;
    enum gmd_tab tab;
    bool at_peak;
    bool all_frames;
    unsigned grouping; /* Each step up picks the next one. */
    size_t first_line;
};

void gmd_detail_open(struct gmd_detail *detail, json_object *process);
void gmd_detail_close(struct gmd_detail *detail);

/* Call after changing what it shows. */
void gmd_detail_refresh(struct gmd_detail *detail);

/* Finds the process again in a list of PROCESS if the daemon, being a new one, does not know it. */
void gmd_detail_follow(struct gmd_detail *detail, json_object *processes);

/* One line. */
void gmd_detail_draw_tabs(const struct gmd_detail *detail, struct gmd_screen *screen);
void gmd_detail_draw(const struct gmd_detail *detail, struct gmd_screen *screen);

#endif
