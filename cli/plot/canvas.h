/* The few shapes that a picture is made of. Lengths are CSS pixels from the top left corner. */
#ifndef GMD_CLI_PLOT_CANVAS_H
#define GMD_CLI_PLOT_CANVAS_H

#include <stdio.h>

#include "cli/base/message.h"

struct gmd_point {
    double x, y;
};

struct gmd_pen {
    uint32_t colour;
    double width;   /* Of the line through the points; 0 fills the shape instead. */
    double opacity; /* 0 means 1. */
    bool is_dashed;
    const char *tip; /* Shown under the pointer, where the format can. May be NULL. */
};

enum gmd_anchor {
    GMD_ANCHOR_START,
    GMD_ANCHOR_MIDDLE,
    GMD_ANCHOR_END,
};

struct gmd_font {
    uint32_t colour;
    double size;
    enum gmd_anchor anchor;
    bool is_bold;
};

/* All text is printable UTF-8. */
struct gmd_canvas {
    void (*shape)(struct gmd_canvas *canvas, const struct gmd_point *points, size_t n_points,
                  struct gmd_pen pen);
    void (*text)(struct gmd_canvas *canvas, struct gmd_point baseline, struct gmd_font font,
                 const char *text);
    /* Ends the file and frees the canvas. Returns 0 or a negative errno, with error filled in. */
    int (*finish)(struct gmd_canvas *canvas, struct gmd_error *error);
};

struct gmd_canvas_options {
    FILE *file;
    int width, height;
    const char *title;
};

/* Returns 0, or a negative errno with error filled in. The canvas starts white. */
typedef int gmd_canvas_new_fn(struct gmd_canvas **out, const struct gmd_canvas_options *options,
                              struct gmd_error *error);
gmd_canvas_new_fn gmd_svg_new, gmd_png_new;

#endif
