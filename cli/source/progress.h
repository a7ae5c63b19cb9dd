/* A progress bar on stderr. It shows only on a terminal, and only once the work proves slow. */
#ifndef GMD_CLI_SOURCE_PROGRESS_H
#define GMD_CLI_SOURCE_PROGRESS_H

#include "cli/render/screen.h"

struct gmd_progress {
    struct gmd_screen screen;
    const char *verb;
    uint64_t total_bytes, done_bytes;
    uint64_t due_ns; /* Of the next drawing; UINT64_MAX for never. */
    size_t drawn_width;
};

/* total_bytes is 0 if unknown. */
void gmd_progress_init(struct gmd_progress *progress, const char *verb, uint64_t total_bytes);
void gmd_progress_add(struct gmd_progress *progress, uint64_t bytes);
/* Call at the end, and before any other output. The bar comes back if there is more to do. */
void gmd_progress_wipe(struct gmd_progress *progress);

#endif
