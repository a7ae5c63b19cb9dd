/*
 * Draws answers for people, on the main thread: a file for each answer or table. This header is a
 * command's last step, which prints its answer as JSON or draws it.
 */
#ifndef GMD_CLI_RENDER_RENDER_H
#define GMD_CLI_RENDER_RENDER_H

#include "cli/base/answer.h"
#include "cli/render/screen.h"

typedef void gmd_draw_fn(struct gmd_screen *screen, json_object *answer,
                         const struct gmd_options *options);

/* Puts the answer. Returns the exit status, which is a failure for a NULL answer. */
int gmd_present(const struct gmd_options *options, json_object *answer, gmd_draw_fn *draw);

/* For JSON, cuts the list down to --top and counts the rest in "n_omitted". Takes NULL. */
void gmd_present_limit(const struct gmd_options *options, json_object *answer, const char *list);

#endif
