#include <stdlib.h>

#include "cli/plot/canvas.h"
#include "common/text.h"

struct svg {
    struct gmd_canvas canvas;
    FILE *file;
};

static void put_text(FILE *file, const char *text)
{
    while (*text) {
        uint32_t character = gmd_text_next(&text);
        char encoded[4];

        /* No XML document may hold these two. */
        if (character == 0xfffe || character == 0xffff)
            character = GMD_REPLACEMENT_CHARACTER;
        if (character == '<' || character == '>' || character == '&')
            fprintf(file, "&#%u;", character);
        else
            fwrite(encoded, 1, gmd_text_encode(encoded, character), file);
    }
}

static void put_title(FILE *file, const char *text)
{
    fputs("<title>", file);
    put_text(file, text);
    fputs("</title>", file);
}

static void draw_shape(struct gmd_canvas *canvas, const struct gmd_point *points, size_t n_points,
                       struct gmd_pen pen)
{
    FILE *file = ((struct svg *)canvas)->file;

    fputs("<path d=\"", file);
    for (size_t i = 0; i < n_points; i++)
        fprintf(file, "%s%.5g %.5g", i == 0 ? "M" : " ", points[i].x, points[i].y);
    if (pen.width > 0)
        fprintf(file, "\" fill=\"none\" stroke=\"#%06x\" stroke-width=\"%g\"%s", pen.colour,
                pen.width, pen.is_dashed ? " stroke-dasharray=\"5 4\"" : "");
    else
        fprintf(file, "Z\" fill=\"#%06x\"", pen.colour);
    if (pen.opacity > 0)
        fprintf(file, " opacity=\"%g\"", pen.opacity);
    fputc('>', file);
    if (pen.tip)
        put_title(file, pen.tip);
    fputs("</path>\n", file);
}

static void draw_text(struct gmd_canvas *canvas, struct gmd_point baseline, struct gmd_font font,
                      const char *text)
{
    static const char *const anchors[] = {"start", "middle", "end"};
    FILE *file = ((struct svg *)canvas)->file;

    fprintf(file,
            "<text x=\"%.5g\" y=\"%.5g\" font-size=\"%g\" fill=\"#%06x\" text-anchor=\"%s\"%s>",
            baseline.x, baseline.y, font.size, font.colour, anchors[font.anchor],
            font.is_bold ? " font-weight=\"bold\"" : "");
    put_text(file, text);
    fputs("</text>\n", file);
}

static int finish(struct gmd_canvas *canvas, struct gmd_error *error)
{
    (void)error;
    fputs("</svg>\n", ((struct svg *)canvas)->file);
    free(canvas);
    return 0;
}

int gmd_svg_new(struct gmd_canvas **out, const struct gmd_canvas_options *options,
                struct gmd_error *error)
{
    (void)error;
    struct svg *svg = gmd_must(malloc(sizeof(*svg)));
    *svg = (struct svg){.canvas = {draw_shape, draw_text, finish}, .file = options->file};

    fprintf(svg->file,
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%d\" "
            "viewBox=\"0 0 %d %d\" role=\"img\" font-family=\"sans-serif\">\n",
            options->width, options->height, options->width, options->height);
    put_title(svg->file, options->title);
    fputs("\n<rect width=\"100%\" height=\"100%\" fill=\"#ffffff\"/>\n", svg->file);
    *out = &svg->canvas;
    return 0;
}
