/*
 * Draws with cairo. It brings some twenty libraries with it and a compute node seldom has it, so it
 * is opened only here, and the little that is used of its stable interface is declared here too.
 */
#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "cli/plot/canvas.h"
#include "common/text.h"

#define CAIRO_LIBRARY "libcairo.so.2"
#define FORMAT_RGB24 1
#define SCALE 2 /* Sharp on a dense screen and in print. */

struct extents {
    double x_bearing, y_bearing, width, height, x_advance, y_advance;
};

typedef int write_fn(void *context, const unsigned char *data, unsigned size_bytes);

#define CAIRO_FUNCTIONS(ROW)                                                                       \
    ROW(void *, image_surface_create, (int, int, int))                                             \
    ROW(int, surface_write_to_png_stream, (void *, write_fn *, void *))                            \
    ROW(void, surface_destroy, (void *))                                                           \
    ROW(void *, create, (void *))                                                                  \
    ROW(void, destroy, (void *))                                                                   \
    ROW(int, status, (void *))                                                                     \
    ROW(const char *, status_to_string, (int))                                                     \
    ROW(void, scale, (void *, double, double))                                                     \
    ROW(void, set_source_rgba, (void *, double, double, double, double))                           \
    ROW(void, set_line_width, (void *, double))                                                    \
    ROW(void, set_dash, (void *, const double *, int, double))                                     \
    ROW(void, new_path, (void *))                                                                  \
    ROW(void, move_to, (void *, double, double))                                                   \
    ROW(void, line_to, (void *, double, double))                                                   \
    ROW(void, paint, (void *))                                                                     \
    ROW(void, fill, (void *))                                                                      \
    ROW(void, stroke, (void *))                                                                    \
    ROW(void, select_font_face, (void *, const char *, int, int))                                  \
    ROW(void, set_font_size, (void *, double))                                                     \
    ROW(void, text_extents, (void *, const char *, struct extents *))                              \
    ROW(void, text_path, (void *, const char *))                                                   \
    ROW(void, debug_reset_static_data, (void))

/* NOLINTNEXTLINE(bugprone-macro-parentheses): these are parts of a declaration. */
#define DECLARE(type, name, parameters) type(*name) parameters;
#define FIND(type, name, parameters) find(&cairo.name, "cairo_" #name, &has_all);

static void *library;
static struct {
    CAIRO_FUNCTIONS(DECLARE)
} cairo;

struct png {
    struct gmd_canvas canvas;
    FILE *file;
    void *surface;
    void *context;
};

static void find(void *out_function, const char *name, bool *has_all)
{
    void *address = dlsym(library, name);
    memcpy(out_function, &address, sizeof(address));
    *has_all &= address != NULL;
}

static bool open_cairo(void)
{
    library = dlopen(CAIRO_LIBRARY, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return false;
    bool has_all = true;
    CAIRO_FUNCTIONS(FIND)
    return has_all;
}

static void set_colour(struct png *png, uint32_t colour, double opacity)
{
    cairo.set_source_rgba(png->context, (colour >> 16 & 0xff) / 255.0, (colour >> 8 & 0xff) / 255.0,
                          (colour & 0xff) / 255.0, opacity);
}

static void draw_shape(struct gmd_canvas *canvas, const struct gmd_point *points, size_t n_points,
                       struct gmd_pen pen)
{
    static const double dashes[] = {5, 4};
    struct png *png = (struct png *)canvas;

    cairo.new_path(png->context);
    for (size_t i = 0; i < n_points; i++)
        cairo.line_to(png->context, points[i].x, points[i].y);
    set_colour(png, pen.colour, pen.opacity > 0 ? pen.opacity : 1);
    cairo.set_line_width(png->context, pen.width);
    cairo.set_dash(png->context, dashes, pen.is_dashed ? 2 : 0, 0);
    (pen.width > 0 ? cairo.stroke : cairo.fill)(png->context);
}

static struct extents measure(struct png *png, struct gmd_font font, const char *text)
{
    struct extents extents = {0};

    cairo.select_font_face(png->context, "sans-serif", 0, font.is_bold);
    cairo.set_font_size(png->context, font.size);
    cairo.text_extents(png->context, text, &extents);
    return extents;
}

/* cairo gives up on the whole picture at a Unicode noncharacter. */
static char *without_noncharacters(const char *text)
{
    char *copy = gmd_must(malloc(strlen(text) * 3 + 1));
    char *end = copy;

    while (*text) {
        uint32_t character = gmd_text_next(&text);
        if ((character & 0xfffe) == 0xfffe || (character >= 0xfdd0 && character <= 0xfdef))
            character = GMD_REPLACEMENT_CHARACTER;
        end += gmd_text_encode(end, character);
    }
    *end = '\0';
    return copy;
}

/* As outlines, since a desktop's settings could give text coloured fringes. */
static void draw_text(struct gmd_canvas *canvas, struct gmd_point baseline, struct gmd_font font,
                      const char *text)
{
    struct png *png = (struct png *)canvas;
    char *drawn = without_noncharacters(text);
    double width = measure(png, font, drawn).x_advance;

    set_colour(png, font.colour, 1);
    cairo.move_to(png->context, baseline.x - width * font.anchor / 2, baseline.y);
    cairo.text_path(png->context, drawn);
    cairo.fill(png->context);
    free(drawn);
}

/* A failure stays in the stream, whose owner reports it with its cause. */
static int write_piece(void *file, const unsigned char *data, unsigned size_bytes)
{
    fwrite(data, 1, size_bytes, file);
    return 0;
}

static void free_png(struct png *png)
{
    void (*end_fontconfig)(void);
    bool has_fontconfig = true;

    cairo.destroy(png->context);
    cairo.surface_destroy(png->surface);
    cairo.debug_reset_static_data();
    find(&end_fontconfig, "FcFini", &has_fontconfig);
    if (has_fontconfig)
        end_fontconfig();
    free(png);
}

static int finish(struct gmd_canvas *canvas, struct gmd_error *error)
{
    struct png *png = (struct png *)canvas;
    int status = cairo.status(png->context);

    if (status == 0)
        status = cairo.surface_write_to_png_stream(png->surface, write_piece, png->file);
    free_png(png);
    if (status != 0)
        return GMD_FAIL(error, -EIO, "cairo cannot draw the picture: %s",
                        cairo.status_to_string(status));
    return 0;
}

int gmd_png_new(struct gmd_canvas **out, const struct gmd_canvas_options *options,
                struct gmd_error *error)
{
    if (!open_cairo())
        return GMD_FAIL(error, -ENOSYS,
                        "PNG needs cairo (" CAIRO_LIBRARY "), which cannot be loaded; install "
                        "it, or write an .svg, which needs nothing");

    struct png *png = gmd_must(malloc(sizeof(*png)));
    *png = (struct png){.canvas = {draw_shape, draw_text, finish}, .file = options->file};
    png->surface =
        cairo.image_surface_create(FORMAT_RGB24, options->width * SCALE, options->height * SCALE);
    png->context = cairo.create(png->surface);
    cairo.scale(png->context, SCALE, SCALE);
    set_colour(png, 0xffffff, 1);
    cairo.paint(png->context);
    *out = &png->canvas;
    return 0;
}
