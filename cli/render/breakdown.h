/* Draws "breakdown_bytes". */
#ifndef GMD_CLI_RENDER_BREAKDOWN_H
#define GMD_CLI_RENDER_BREAKDOWN_H

#include "cli/render/label.h"
#include "cli/render/table.h"

/* An empty table for the parts of a whole: name, size, percentage, bar and meaning. */
struct gmd_table gmd_breakdown_table(size_t indent);

/* holder is a GPU of `show`, or an OOM. Parts that are 0 are left out. */
void gmd_draw_breakdown(struct gmd_screen *screen, json_object *holder, size_t indent);

/* A few words on the part of that name, or "". */
const char *gmd_breakdown_meaning(const char *part);

#endif
