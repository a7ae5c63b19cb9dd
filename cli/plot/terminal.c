#include "cli/plot/plot.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "cli/plot/axis.h"
#include "cli/render/fit.h"
#include "common/common.h"

#define PIPE_WIDTH 80U
#define MAX_WIDTH 200U
#define MAX_ROWS 16U
#define MAX_MARKS_LISTED 8U
#define LEAST_WIDTH_FOR_TIMES 48U

struct plot {
    struct gmd_screen *screen;
    const struct gmd_chart *chart;
    struct gmd_axis bytes;
    size_t rows_per_tick;
    size_t label_width;
    size_t n_columns;
    double *tops;
    bool is_gap[MAX_WIDTH];
};

static size_t width_of(const struct gmd_screen *screen)
{
    return screen->width == SIZE_MAX ? PIPE_WIDTH : GMD_MIN(screen->width, MAX_WIDTH);
}

static const char *glyph(const struct gmd_screen *screen, const char *unicode, const char *ascii)
{
    return screen->has_unicode ? unicode : ascii;
}

/* One near it in the 256-colour cube. Bright levels round up, to keep yellow from orange. */
static unsigned cube_colour(uint32_t colour)
{
    unsigned index = 0;

    for (int shift = 16; shift >= 0; shift -= 8) {
        unsigned level = colour >> shift & 0xff;
        index = index * 6 + (level < 48    ? 0
                             : level < 115 ? 1
                             : level < 225 ? (level - 35) / 40
                                           : 5);
    }
    return 16 + index;
}

/* Without colour, each group has a texture of its own. */
static void put_fill(struct gmd_screen *screen, const struct gmd_chart *chart, size_t group)
{
    static const char *const shades[] = {"█", "░", "▓", "▒"};
    static const char letters[] =
        "#=@+%o*:&abcdefghijklmnpqrstuvwyzABCDEFGHIJKLMNPQRSTUVWYZ23456789";

    if (screen->has_colour)
        fprintf(screen->file, "\033[38;5;%um", cube_colour(chart->groups[group].colour));
    if (screen->has_colour && screen->has_unicode)
        fputs(shades[0], screen->file);
    else if (chart->groups[group].is_other)
        fputc('.', screen->file);
    else if (screen->has_unicode && group < GMD_COUNT(shades))
        fputs(shades[group], screen->file);
    else
        fputc(letters[group % strlen(letters)], screen->file);
    if (screen->has_colour)
        fputs("\033[0m", screen->file);
}

/* The band that covers most of the heights from low to high. */
static size_t band_between(const struct gmd_chart *chart, const double *tops, double low,
                           double high)
{
    size_t best = 0;
    double best_bytes = 0;

    for (size_t i = 0; i < chart->n_groups; i++) {
        double bytes = fmin(tops[i], high) - fmax(i > 0 ? tops[i - 1] : 0, low);
        if (bytes > best_bytes)
            best = i;
        best_bytes = fmax(best_bytes, bytes);
    }
    return best;
}

/* With colour, a cell shows one edge to an eighth: the top of the stack, or that of a band. */
static void put_cell(const struct plot *plot, size_t column, double low, double high)
{
    static const char *const eighths[] = {" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    const struct gmd_chart *chart = plot->chart;
    struct gmd_screen *screen = plot->screen;
    const double *tops = &plot->tops[column * chart->n_groups];
    double total = tops[chart->n_groups - 1];

    if (total <= low) {
        gmd_screen_pad(screen, 1);
        return;
    }
    if (!screen->has_colour || !screen->has_unicode) {
        put_fill(screen, chart, chart->bands[band_between(chart, tops, low, high)]);
        return;
    }

    double middle = total < high ? total : (low + high) / 2;
    size_t lower = band_between(chart, tops, low, middle);
    double edge = ceil((total - low) / (high - low) * 8);
    if (total >= high) {
        size_t upper = band_between(chart, tops, middle, high);
        edge = upper == lower ? 8 : round((tops[lower] - low) / (high - low) * 8);
        fprintf(screen->file, "\033[48;5;%um",
                cube_colour(chart->groups[chart->bands[upper]].colour));
    }
    fprintf(screen->file, "\033[38;5;%um%s\033[0m",
            cube_colour(chart->groups[chart->bands[lower]].colour),
            eighths[(size_t)fmin(fmax(edge, 1), 8)]);
}

/* Every third cell of a gap, so that what is known still shows through. */
static bool is_hatched(const struct plot *plot, size_t column, size_t row)
{
    return plot->is_gap[column] && column % 3 == row % 3 &&
           column != gmd_chart_column_of(plot->chart, plot->chart->peak_seconds, plot->n_columns);
}

static void put_label(const struct plot *plot, const char *text, const char *edge)
{
    gmd_screen_pad(plot->screen, plot->label_width - strlen(text));
    gmd_screen_put(plot->screen, GMD_DIM, text);
    gmd_screen_put(plot->screen, GMD_DIM, edge);
}

/* A label names the top of its row. */
static void put_row(const struct plot *plot, size_t row)
{
    struct gmd_screen *screen = plot->screen;
    size_t n_groups = plot->chart->n_groups;
    double row_bytes = plot->bytes.step / (double)plot->rows_per_tick;
    double low = row_bytes * (double)(row - 1);
    size_t end = plot->n_columns;

    if (row % plot->rows_per_tick == 0)
        put_label(plot, gmd_axis_label(&plot->bytes, row / plot->rows_per_tick).text,
                  glyph(screen, "┤", "+"));
    else
        put_label(plot, "", glyph(screen, "│", "|"));
    while (end > 0 && plot->tops[end * n_groups - 1] <= low && !is_hatched(plot, end - 1, row))
        end--;
    for (size_t column = 0; column < end; column++)
        if (is_hatched(plot, column, row))
            gmd_screen_put(screen, GMD_DIM, "/");
        else
            put_cell(plot, column, low, low + row_bytes);
    gmd_screen_newline(screen);
}

static void put_peak_mark(const struct plot *plot)
{
    const struct gmd_chart *chart = plot->chart;

    gmd_screen_pad(plot->screen,
                   plot->label_width + 1 +
                       gmd_chart_column_of(chart, chart->peak_seconds, plot->n_columns));
    gmd_screen_put(plot->screen, GMD_BOLD, glyph(plot->screen, "▼", "v"));
    gmd_screen_newline(plot->screen);
}

/* Failed allocations and gaps are marked on the axis, where no band can cover them. */
static void put_time_axis(const struct plot *plot)
{
    const struct gmd_chart *chart = plot->chart;
    struct gmd_screen *screen = plot->screen;
    struct gmd_axis time = gmd_axis_of_seconds(chart->from, chart->to, plot->n_columns / 9 + 1);
    char marks[MAX_WIDTH] = "";
    char labels[MAX_WIDTH + 1] = "";

    for (size_t i = 0; i < time.n_ticks; i++) {
        size_t column = gmd_chart_column_of(chart, gmd_axis_tick(&time, i), plot->n_columns);
        struct gmd_label label = gmd_axis_label(&time, i);
        size_t length = strlen(label.text);
        size_t used = strlen(labels);
        size_t end = GMD_MIN(plot->label_width + 1 + column + (length + 1) / 2, width_of(screen));
        if (end < used + length + 1)
            continue;
        snprintf(labels + used, sizeof(labels) - used, "%*s", (int)(end - used), label.text);
        marks[column] = '+';
    }
    for (size_t i = 0; i < chart->n_ooms; i++)
        marks[gmd_chart_column_of(chart, chart->ooms[i].seconds, plot->n_columns)] = 'X';

    put_label(plot, "0", glyph(screen, "└", "+"));
    for (size_t column = 0; column < plot->n_columns; column++) {
        if (marks[column] == 'X')
            gmd_screen_put(screen, GMD_BAD, "X");
        else if (plot->is_gap[column])
            gmd_screen_put(screen, GMD_WARNING, "/");
        else
            gmd_screen_put(screen, GMD_DIM,
                           marks[column] ? glyph(screen, "┬", "+") : glyph(screen, "─", "-"));
    }
    gmd_screen_newline(screen);
    gmd_screen_put(screen, GMD_DIM, labels);
    gmd_screen_newline(screen);
    gmd_screen_say(screen, GMD_DIM, plot->label_width + 1, "%s",
                   gmd_chart_time_caption(chart).text);
}

static void put_plot(struct gmd_screen *screen, const struct gmd_chart *chart)
{
    struct plot plot = {
        .screen = screen, .chart = chart, .bytes = gmd_axis_of_bytes(chart->peak_bytes, 5)};
    size_t n_steps = plot.bytes.n_ticks - 1;

    plot.rows_per_tick = MAX_ROWS / n_steps;
    plot.label_width = strlen(gmd_axis_label(&plot.bytes, n_steps).text) + 1;
    plot.n_columns = width_of(screen) - plot.label_width - 1;
    plot.tops = gmd_chart_columns(chart, plot.n_columns);
    gmd_chart_find_gaps(chart, plot.is_gap, plot.n_columns);

    put_peak_mark(&plot);
    double row_bytes = plot.bytes.step / (double)plot.rows_per_tick;
    for (size_t row = (size_t)ceil(chart->peak_bytes / row_bytes); row > 0; row--)
        put_row(&plot, row);
    put_time_axis(&plot);
    free(plot.tops);
}

static void put_legend(struct gmd_screen *screen, const struct gmd_chart *chart, bool has_plot)
{
    bool has_times = screen->width >= LEAST_WIDTH_FOR_TIMES;

    for (size_t i = 0; i <= chart->n_groups; i++) {
        const struct gmd_chart_group *group = i > 0 ? &chart->groups[i - 1] : NULL;
        struct gmd_label figures = gmd_label("%11s ", group ? group->maximum.text : "MAXIMUM");
        if (has_times)
            figures = gmd_label("%s %9s  ", figures.text,
                                group ? gmd_label_seconds(group->max_seconds).text : "AT");
        char *name = gmd_must(strdup(group ? group->name : "GROUP"));
        gmd_fit_path(name, screen->width - strlen(figures.text) - 1);

        if (group && has_plot)
            put_fill(screen, chart, i - 1);
        else
            gmd_screen_pad(screen, 1);
        gmd_screen_put(screen, group ? GMD_PLAIN : GMD_BOLD, figures.text);
        gmd_screen_put(screen, group ? GMD_PLAIN : GMD_BOLD, name);
        gmd_screen_newline(screen);
        free(name);
    }
}

static void put_marks(struct gmd_screen *screen, const struct gmd_chart *chart, bool has_plot)
{
    json_object *gaps = gmd_field(chart->answer, "gaps");

    if (chart->peak_bytes > 0)
        gmd_screen_say(screen, GMD_BOLD, 0, "%s%s", has_plot ? glyph(screen, "▼ ", "v ") : "",
                       chart->peak.text);
    for (size_t i = 0; i < GMD_MIN(chart->n_ooms, MAX_MARKS_LISTED); i++)
        gmd_screen_say(screen, GMD_BAD, 0, "%s%s at %s", has_plot ? "X " : "",
                       chart->ooms[i].text.text, gmd_label_seconds(chart->ooms[i].seconds).text);
    if (chart->n_ooms > MAX_MARKS_LISTED)
        gmd_screen_say(screen, GMD_BAD, 0, "... and more; 'gpumemctl ooms' lists them");
    for (size_t i = 0; i < GMD_MIN(gmd_length(gaps), MAX_MARKS_LISTED); i++)
        gmd_screen_say(
            screen, GMD_WARNING, 0, "%sgap from %s to %s", has_plot ? "/ " : "",
            gmd_label_seconds(gmd_chart_seconds(chart, gmd_item(gmd_item(gaps, i), 0))).text,
            gmd_label_seconds(gmd_chart_seconds(chart, gmd_item(gmd_item(gaps, i), 1))).text);
    if (gmd_length(gaps) > MAX_MARKS_LISTED)
        gmd_screen_say(screen, GMD_WARNING, 0, "... and %zu more gaps",
                       gmd_length(gaps) - MAX_MARKS_LISTED);
}

void gmd_chart_print(struct gmd_screen *screen, const struct gmd_chart *chart, bool has_plot)
{
    gmd_screen_say(screen, GMD_BOLD, 0, "%s", chart->title);
    has_plot &= chart->n_groups > 0 && chart->peak_bytes > 0;
    if (has_plot)
        put_plot(screen, chart);
    gmd_screen_newline(screen);
    if (chart->n_groups > 0) {
        put_legend(screen, chart, has_plot);
        gmd_screen_newline(screen);
    } else {
        gmd_screen_say(screen, GMD_PLAIN, 0, "Nothing was allocated; --space picks other memory.");
    }
    put_marks(screen, chart, has_plot);
    for (size_t i = 0; i < chart->notes.n_items; i++)
        gmd_screen_say(screen, GMD_DIM, 0, "%s", chart->notes.items[i]);
}
