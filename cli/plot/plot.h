/*
 * Draws a timeline as a picture or in characters, on the main thread. query.h asks for it, and
 * chart.h prepares it for any way of drawing.
 */
#ifndef GMD_CLI_PLOT_PLOT_H
#define GMD_CLI_PLOT_PLOT_H

#include "cli/plot/canvas.h"
#include "cli/plot/chart.h"

/* Returns 0, or a negative errno with error filled in. The caller checks the file for errors. */
int gmd_picture_write(const struct gmd_chart *chart, gmd_canvas_new_fn *new_canvas, FILE *file,
                      struct gmd_error *error);

/* Prints the title, the plot if has_plot, and then the maxima, marks and notes. */
void gmd_chart_print(struct gmd_screen *screen, const struct gmd_chart *chart, bool has_plot);

#endif
