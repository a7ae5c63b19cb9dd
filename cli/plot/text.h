/* Text on a canvas, in a font that only the viewer knows. Widths allow for a wide one. */
#ifndef GMD_CLI_PLOT_TEXT_H
#define GMD_CLI_PLOT_TEXT_H

#include "cli/plot/canvas.h"

double gmd_canvas_text_width(struct gmd_font font, const char *text);

/* Draws the text, with "..." for its middle if it would be wider than max_width. */
void gmd_canvas_text_draw(struct gmd_canvas *canvas, struct gmd_point baseline,
                          struct gmd_font font, const char *text, double max_width);

#endif
