#include "cli/plot/plot.h"

#include <math.h>
#include <stdlib.h>

#include "cli/plot/axis.h"
#include "cli/plot/text.h"
#include "common/common.h"

#define WIDTH 1000.0
#define MARGIN 24.0
#define LEFT 84.0 /* These four bound the plot itself. */
#define RIGHT 964.0
#define TOP 78.0
#define BOTTOM 418.0
#define COLUMN_WIDTH 2.0 /* What the briefest spike gets. */
#define N_COLUMNS 440U
#define LEGEND_TOP (BOTTOM + 70)
#define LINE_HEIGHT 20.0
#define NAME_INDENT 106.0

#define INK 0x222222U
#define FAINT_INK 0x595959U
#define GRID 0xe4e4e4U
#define ALARM 0xb2182bU
#define PAPER 0xffffffU

#define SPOT(x, y) ((struct gmd_point){(x), (y)})
#define FONT(ink, ...) ((struct gmd_font){.colour = (ink), .size = 12, __VA_ARGS__})

struct picture {
    const struct gmd_chart *chart;
    struct gmd_canvas *canvas;
    struct gmd_axis bytes;
    size_t n_legend_rows;
    double legend_column_width;
};

static double x_of(const struct picture *picture, double seconds)
{
    const struct gmd_chart *chart = picture->chart;
    return LEFT +
           (RIGHT - LEFT) * fmin(fmax((seconds - chart->from) / (chart->to - chart->from), 0), 1);
}

static double y_of(const struct picture *picture, double bytes)
{
    double top_bytes = gmd_axis_tick(&picture->bytes, picture->bytes.n_ticks - 1);
    return BOTTOM - (BOTTOM - TOP) * fmin(bytes / top_bytes, 1);
}

static void line(const struct picture *picture, struct gmd_point from, struct gmd_point to,
                 struct gmd_pen pen)
{
    picture->canvas->shape(picture->canvas, (struct gmd_point[]){from, to}, 2, pen);
}

static void box(const struct picture *picture, struct gmd_point a, struct gmd_point b,
                struct gmd_pen pen)
{
    picture->canvas->shape(picture->canvas, (struct gmd_point[]){a, {b.x, a.y}, b, {a.x, b.y}}, 4,
                           pen);
}

static void say(const struct picture *picture, struct gmd_point at, struct gmd_font font,
                const char *text)
{
    gmd_canvas_text_draw(picture->canvas, at, font, text, WIDTH - 2 * MARGIN);
}

/* The middle of a text that should be near x, and inside the plot. */
static double middle_for(struct gmd_font font, const char *text, double x)
{
    double half = gmd_canvas_text_width(font, text) / 2;
    return fmin(fmax(x, LEFT + half), RIGHT - half);
}

static void draw_axes(const struct picture *picture)
{
    const struct gmd_chart *chart = picture->chart;
    struct gmd_axis time = gmd_axis_of_seconds(chart->from, chart->to, 10);

    for (size_t i = 0; i < picture->bytes.n_ticks; i++) {
        double y = round(y_of(picture, gmd_axis_tick(&picture->bytes, i))) + 0.5;
        line(picture, SPOT(LEFT, y), SPOT(RIGHT, y),
             (struct gmd_pen){.colour = i > 0 ? GRID : FAINT_INK, .width = 1});
        say(picture, SPOT(LEFT - 8, y + 4), FONT(FAINT_INK, .anchor = GMD_ANCHOR_END),
            gmd_axis_label(&picture->bytes, i).text);
    }
    for (size_t i = 0; i < time.n_ticks; i++) {
        double x = round(x_of(picture, gmd_axis_tick(&time, i))) + 0.5;
        line(picture, SPOT(x, BOTTOM), SPOT(x, BOTTOM + 6),
             (struct gmd_pen){.colour = FAINT_INK, .width = 1});
        say(picture, SPOT(x, BOTTOM + 21), FONT(FAINT_INK, .anchor = GMD_ANCHOR_MIDDLE),
            gmd_axis_label(&time, i).text);
    }
    say(picture, SPOT((LEFT + RIGHT) / 2, BOTTOM + 42),
        FONT(FAINT_INK, .anchor = GMD_ANCHOR_MIDDLE), gmd_chart_time_caption(chart).text);
}

/* Each band reaches down to the axis and is painted over by those below, so no seam shows. */
static void draw_bands(const struct picture *picture)
{
    const struct gmd_chart *chart = picture->chart;
    double *tops = gmd_chart_columns(chart, N_COLUMNS);

    for (size_t band = chart->n_groups; band-- > 0;) {
        const struct gmd_chart_group *group = &chart->groups[chart->bands[band]];
        struct gmd_point points[2 * N_COLUMNS + 2];
        size_t n_points = 0;
        double last_y = BOTTOM;

        points[n_points++] = SPOT(RIGHT, BOTTOM);
        for (size_t column = 0; column < N_COLUMNS; column++) {
            double x = LEFT + (double)column * COLUMN_WIDTH;
            /* On whole device pixels: a blend at an edge would pass for another group. */
            double y = floor(y_of(picture, tops[column * chart->n_groups + band]));
            if (column > 0 && y == last_y)
                continue;
            points[n_points++] = SPOT(x, last_y);
            points[n_points++] = SPOT(x, y);
            last_y = y;
        }
        points[n_points++] = SPOT(RIGHT, last_y);
        picture->canvas->shape(picture->canvas, points, n_points,
                               (struct gmd_pen){.colour = group->colour, .tip = group->name});
    }
    free(tops);
}

static void draw_gap(const struct picture *picture, double left, double right)
{
    const double pitch = 9;
    const double height = BOTTOM - TOP;

    box(picture, SPOT(left, TOP), SPOT(right, BOTTOM),
        (struct gmd_pen){.colour = PAPER, .opacity = 0.6, .tip = "gap: records were lost"});
    for (int i = (int)ceil((left - height) / pitch); i * pitch < right; i++) {
        double foot = i * pitch;
        double from = fmax(foot, left);
        double to = fmin(foot + height, right);
        line(picture, SPOT(from, BOTTOM - (from - foot)), SPOT(to, BOTTOM - (to - foot)),
             (struct gmd_pen){.colour = FAINT_INK, .width = 1, .opacity = 0.55});
    }
    if (right - left < 40)
        return;
    double middle = (left + right) / 2;
    box(picture, SPOT(middle - 17, BOTTOM - 26), SPOT(middle + 17, BOTTOM - 8),
        (struct gmd_pen){.colour = PAPER});
    say(picture, SPOT(middle, BOTTOM - 13), FONT(INK, .anchor = GMD_ANCHOR_MIDDLE), "gap");
}

/* By columns, as those of several processes may overlap. */
static void draw_gaps(const struct picture *picture)
{
    bool is_gap[N_COLUMNS + 1] = {false};

    gmd_chart_find_gaps(picture->chart, is_gap, N_COLUMNS);
    for (size_t first = 0, end = 0; first < N_COLUMNS; first = ++end) {
        while (is_gap[end])
            end++;
        if (end > first)
            draw_gap(picture, LEFT + (double)first * COLUMN_WIDTH,
                     LEFT + (double)end * COLUMN_WIDTH);
    }
}

static void draw_cross(const struct picture *picture, struct gmd_point at, const char *tip)
{
    struct gmd_pen pen = {.colour = ALARM, .width = 2, .tip = tip};

    line(picture, SPOT(at.x - 4, at.y - 4), SPOT(at.x + 4, at.y + 4), pen);
    line(picture, SPOT(at.x - 4, at.y + 4), SPOT(at.x + 4, at.y - 4), pen);
}

/* Above the plot and the peak's label. A label that would cover another is left to the tip. */
static void draw_ooms(const struct picture *picture)
{
    const struct gmd_chart *chart = picture->chart;
    const struct gmd_font font = FONT(ALARM, .anchor = GMD_ANCHOR_MIDDLE);
    double free_from = 0;

    for (size_t i = 0; i < chart->n_ooms; i++) {
        const char *text = chart->ooms[i].text.text;
        double x = round(x_of(picture, chart->ooms[i].seconds));
        double middle = middle_for(font, text, x);
        double half = gmd_canvas_text_width(font, text) / 2;

        line(picture, SPOT(x, TOP - 6), SPOT(x, BOTTOM),
             (struct gmd_pen){.colour = ALARM, .width = 1.5, .is_dashed = true, .tip = text});
        draw_cross(picture, SPOT(x, TOP - 12), text);
        if (middle - half < free_from)
            continue;
        say(picture, SPOT(middle, TOP - 23), font, text);
        free_from = middle + half + 10;
    }
}

static void draw_capacity(const struct picture *picture)
{
    double bytes = picture->chart->capacity_bytes;
    double y = round(y_of(picture, bytes)) + 0.5;
    bool peak_is_left = x_of(picture, picture->chart->peak_seconds) < WIDTH / 2;

    line(picture, SPOT(LEFT, y), SPOT(RIGHT, y),
         (struct gmd_pen){.colour = FAINT_INK, .width = 1, .is_dashed = true});
    say(picture, SPOT(peak_is_left ? RIGHT - 4 : LEFT + 4, y - 5),
        FONT(FAINT_INK, .anchor = peak_is_left ? GMD_ANCHOR_END : GMD_ANCHOR_START),
        gmd_label("the GPU has %s", gmd_label_size((int64_t)bytes).text).text);
}

static void draw_peak(const struct picture *picture)
{
    const struct gmd_chart *chart = picture->chart;
    const struct gmd_font font = FONT(INK, .anchor = GMD_ANCHOR_MIDDLE, .is_bold = true);
    size_t column = gmd_chart_column_of(chart, chart->peak_seconds, N_COLUMNS);
    double x = LEFT + ((double)column + 0.5) * COLUMN_WIDTH;
    double y = floor(y_of(picture, chart->peak_bytes)) - 2;
    double middle = middle_for(font, chart->peak.text, x);
    double half = gmd_canvas_text_width(font, chart->peak.text) / 2;

    box(picture, SPOT(middle - half, y - 26), SPOT(middle + half, y - 10),
        (struct gmd_pen){.colour = PAPER, .opacity = 0.85});
    picture->canvas->shape(picture->canvas,
                           (struct gmd_point[]){{x, y}, {x - 5, y - 8}, {x + 5, y - 8}}, 3,
                           (struct gmd_pen){.colour = INK});
    say(picture, SPOT(middle, y - 14), font, chart->peak.text);
}

static void draw_legend(const struct picture *picture)
{
    const struct gmd_chart *chart = picture->chart;

    say(picture, SPOT(LEFT, LEGEND_TOP), FONT(FAINT_INK),
        chart->n_groups ? "Each group's own maximum:" : "Nothing was allocated.");
    for (size_t i = 0; i < chart->n_groups; i++) {
        const struct gmd_chart_group *group = &chart->groups[i];
        size_t column = i / picture->n_legend_rows;
        double x = LEFT + (double)column * picture->legend_column_width;
        double y = LEGEND_TOP + LINE_HEIGHT * (double)(i % picture->n_legend_rows + 1);

        box(picture, SPOT(x, y - 11), SPOT(x + 14, y + 3),
            (struct gmd_pen){.colour = group->colour});
        say(picture, SPOT(x + NAME_INDENT - 10, y), FONT(INK, .anchor = GMD_ANCHOR_END),
            group->maximum.text);
        gmd_canvas_text_draw(picture->canvas, SPOT(x + NAME_INDENT, y), FONT(INK), group->name,
                             picture->legend_column_width - NAME_INDENT - 12);
    }
    for (size_t i = 0; i < chart->notes.n_items; i++) {
        double y = LEGEND_TOP + LINE_HEIGHT * (double)(picture->n_legend_rows + i + 1) + 6;
        gmd_canvas_text_draw(picture->canvas, SPOT(LEFT, y), FONT(FAINT_INK), chart->notes.items[i],
                             WIDTH - MARGIN - LEFT);
    }
}

/* As many columns as the longest name leaves room for, up to three. */
static void lay_out_legend(struct picture *picture)
{
    const struct gmd_chart *chart = picture->chart;
    double widest = 0;

    for (size_t i = 0; i < chart->n_groups; i++)
        widest = fmax(widest, gmd_canvas_text_width(FONT(INK), chart->groups[i].name));
    double n_columns = fmin(fmax(floor((RIGHT - LEFT) / (widest + NAME_INDENT + 12)), 1), 3);
    picture->legend_column_width = (RIGHT - LEFT) / n_columns;
    picture->n_legend_rows = (size_t)fmax(ceil((double)chart->n_groups / n_columns), 1);
}

int gmd_picture_write(const struct gmd_chart *chart, gmd_canvas_new_fn *new_canvas, FILE *file,
                      struct gmd_error *error)
{
    /* The peak's label needs room above it. */
    double top_bytes = fmax(chart->peak_bytes * 1.1, chart->capacity_bytes);
    struct picture picture = {.chart = chart, .bytes = gmd_axis_of_bytes(top_bytes, 9)};
    lay_out_legend(&picture);
    double n_lines = (double)(picture.n_legend_rows + chart->notes.n_items);
    struct gmd_canvas_options options = {.file = file,
                                         .width = (int)WIDTH,
                                         .height =
                                             (int)(LEGEND_TOP + LINE_HEIGHT * n_lines + MARGIN),
                                         .title = chart->title};

    int r = new_canvas(&picture.canvas, &options, error);
    if (r < 0)
        return r;
    say(&picture, SPOT(MARGIN, 32), (struct gmd_font){.colour = INK, .size = 16, .is_bold = true},
        chart->title);
    draw_axes(&picture);
    draw_ooms(&picture); /* Behind the bands, as a spike often comes with one. */
    draw_bands(&picture);
    draw_gaps(&picture);
    if (chart->capacity_bytes > 0)
        draw_capacity(&picture);
    if (chart->peak_bytes > 0)
        draw_peak(&picture);
    draw_legend(&picture);
    return picture.canvas->finish(picture.canvas, error);
}
