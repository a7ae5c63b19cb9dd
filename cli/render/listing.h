/* The table of processes, as `ps` and `top` draw it. */
#ifndef GMD_CLI_RENDER_LISTING_H
#define GMD_CLI_RENDER_LISTING_H

#include "cli/render/label.h"

/* Both are borrowed from the list of processes. */
struct gmd_row {
    json_object *process;
    json_object *gpu; /* NULL for a process that is on none. */
};

/* Returns a heap array, with a row for each process and each GPU that it uses. */
struct gmd_row *gmd_listing_rows(json_object *processes, size_t *out_n_rows);

/* Draws a line of titles, then one line for each row. The rows may be only some of the list's. */
void gmd_draw_listing(struct gmd_screen *screen, json_object *processes, const struct gmd_row *rows,
                      size_t n_rows);

#endif
