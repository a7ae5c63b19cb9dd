#include "cli/render/counters.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "cli/render/kernels.h"
#include "cli/render/table.h"
#include "common/common.h"

#define PIPE_WIDTH 160U
#define KERNEL_WIDTH 24U
#define GAP 2U

static struct gmd_label value_label(json_object *row, json_object *metric)
{
    double value = gmd_field_real(gmd_field(row, "metrics"), gmd_field_text(metric, "name", ""));

    if (!isfinite(value))
        return gmd_label("-");
    if (fabs(value) >= 0x1p63)
        return gmd_label("%.4g", value);
    if (gmd_field_is(metric, "unit", "bytes"))
        return gmd_label_size(llround(value));
    if (gmd_field_is(metric, "unit", "bytes/s"))
        return gmd_label("%s/s", gmd_label_size(llround(value)).text);
    if (gmd_field_is(metric, "unit", "%"))
        return gmd_label("%.1f%%", value);
    if (gmd_field_is(metric, "unit", "ns"))
        return gmd_label_seconds(value / 1e9);
    return value == round(value) || fabs(value) >= 1000 ? gmd_label_count(llround(value))
                                                        : gmd_label("%.4g", value);
}

struct ranked {
    double value;
    size_t place;
};

static int highest_first(const void *left, const void *right)
{
    const struct ranked *a = left;
    const struct ranked *b = right;

    if (a->value != b->value)
        return a->value > b->value ? -1 : 1;
    return (a->place > b->place) - (a->place < b->place);
}

json_object *gmd_measured_kernels(json_object *kernels, json_object *counters)
{
    const char *first = gmd_field_text(gmd_item(gmd_field(counters, "metrics"), 0), "name", "");
    struct ranked *ranks = gmd_must(calloc(gmd_length(kernels) + 1, sizeof(*ranks)));
    size_t n_ranks = 0;

    GMD_EACH (kernel, kernels) {
        double value = gmd_field_real(gmd_field(kernel, "metrics"), first);
        if (gmd_field_int(kernel, "n_measured") > 0)
            ranks[n_ranks++] = (struct ranked){isnan(value) ? -INFINITY : value, kernel_index};
    }
    qsort(ranks, n_ranks, sizeof(*ranks), highest_first);

    json_object *measured = gmd_list_new();
    for (size_t i = 0; i < n_ranks; i++)
        gmd_append(measured, json_object_get(gmd_item(kernels, ranks[i].place)));
    free(ranks);
    return measured;
}

/* Rows are kernels or launches. */
struct sheet {
    json_object *rows;
    size_t n_rows;
    json_object *metrics;
    bool is_per_launch;
};

static size_t column_width(const struct sheet *sheet, json_object *metric)
{
    size_t width = strlen(gmd_field_text(metric, "name", ""));
    for (size_t i = 0; i < sheet->n_rows; i++)
        width = GMD_MAX(width, strlen(value_label(gmd_item(sheet->rows, i), metric).text));
    return width + GAP;
}

/* Draws as many of the metrics from `first` on as fit, and returns where they end. */
static size_t draw_part(struct gmd_screen *screen, const struct sheet *sheet, size_t first)
{
    struct gmd_column columns[GMD_TABLE_MAX_COLUMNS] = {
        {sheet->is_per_launch ? "LAUNCH" : "MEASURED", .right = true},
        {"GRID", .right = true, .expendable = 1},
        {"BLOCK", .right = true, .expendable = 2}};
    struct gmd_table table = {.columns = columns, .n_columns = sheet->is_per_launch ? 3 : 1};
    size_t room = screen->width == SIZE_MAX ? PIPE_WIDTH : screen->width;
    size_t width = strlen(columns[0].title) + GAP + KERNEL_WIDTH;
    size_t end = first;

    for (json_object *metric; (metric = gmd_item(sheet->metrics, end)); end++) {
        width += column_width(sheet, metric);
        if (end > first && (width > room || table.n_columns + 1 == GMD_TABLE_MAX_COLUMNS))
            break;
        columns[table.n_columns++] =
            (struct gmd_column){gmd_field_text(metric, "name", "?"), .right = true};
    }
    columns[table.n_columns++] =
        (struct gmd_column){"KERNEL", .fit = gmd_fit_symbol, .min_width = KERNEL_WIDTH};

    for (size_t i = 0; i < sheet->n_rows; i++) {
        json_object *row = gmd_item(sheet->rows, i);
        int64_t lead = gmd_field_int(row, sheet->is_per_launch ? "launch" : "n_measured");
        gmd_table_add(&table, GMD_PLAIN, gmd_label_count(lead).text);
        if (sheet->is_per_launch) {
            gmd_table_add(&table, GMD_DIM, gmd_label_shape(gmd_field(row, "grid")).text);
            gmd_table_add(&table, GMD_DIM, gmd_label_shape(gmd_field(row, "block")).text);
        }
        for (size_t j = first; j < end; j++)
            gmd_table_add(&table, GMD_PLAIN, value_label(row, gmd_item(sheet->metrics, j)).text);
        gmd_table_add(&table, GMD_PLAIN, gmd_field_text(row, "name", "?"));
    }
    gmd_screen_newline(screen);
    gmd_table_finish(&table, screen);
    return end;
}

static void draw_sheet(struct gmd_screen *screen, json_object *rows, json_object *counters,
                       bool is_per_launch, size_t top)
{
    struct sheet sheet = {rows, GMD_MIN(gmd_length(rows), top), gmd_field(counters, "metrics"),
                          is_per_launch};

    for (size_t first = 0; sheet.n_rows > 0 && first < gmd_length(sheet.metrics);)
        first = draw_part(screen, &sheet, first);
    if (gmd_length(rows) > top)
        gmd_screen_say(screen, GMD_DIM, 0, "... %zu more%s", gmd_length(rows) - top,
                       screen->is_live ? "" : "; 'gpumemctl kernels --top all' has them");
}

static void draw_omissions(struct gmd_screen *screen, json_object *counters)
{
    static const char *const notes[][2] = {
        {"n_skipped_collectives", "of collective kernels, which would hang under replay"},
        {"n_skipped_graphs", "of CUDA graphs, whose kernels cannot be measured one by one"},
        {"n_failed", "that could not be measured"},
    };

    for (size_t i = 0; i < GMD_COUNT(notes); i++) {
        int64_t n_launches = gmd_field_int(counters, notes[i][0]);
        if (n_launches > 0)
            gmd_screen_say(screen, GMD_WARNING, 0, "Skipped: %s %s.",
                           gmd_label_plural(n_launches, "launch", "launches").text, notes[i][1]);
    }
}

void gmd_draw_counters(struct gmd_screen *screen, json_object *counters, json_object *kernels,
                       size_t top)
{
    if (!counters)
        return;

    int64_t n_measured = gmd_field_int(counters, "n_measured");
    int64_t n_passes = gmd_field_int(counters, "passes");
    const char *reason = gmd_field_text(counters, "incomplete_reason", "-");
    bool is_complete = gmd_field_true(counters, "complete");

    gmd_screen_newline(screen);
    if (n_measured > 0)
        gmd_screen_say(screen, GMD_BOLD, 0, "Counters: %s measured, in %s each",
                       gmd_label_plural(n_measured, "launch", "launches").text,
                       gmd_label_plural(n_passes, "pass", "passes").text);
    if (!is_complete)
        gmd_screen_say(screen, GMD_WARNING, 0, "%s: %s",
                       n_measured > 0 ? "The counters are incomplete" : "There are no counters",
                       reason);
    else if (n_measured <= 0)
        gmd_screen_say(screen, GMD_WARNING, 0,
                       "There are no counters: no launch was chosen. --kernel, --launch-skip and "
                       "--launch-count choose them.");
    draw_omissions(screen, counters);

    json_object *measured = gmd_measured_kernels(kernels, counters);
    draw_sheet(screen, measured, counters, false, top);
    json_object_put(measured);
}

void gmd_draw_counted_launches(struct gmd_screen *screen, json_object *answer, size_t top)
{
    int64_t n_omitted = gmd_field_int(answer, "n_launches_omitted");

    if (!gmd_field(answer, "counters")) {
        gmd_screen_newline(screen);
        gmd_screen_say(screen, GMD_WARNING, 0,
                       "There are no counters: 'gpumemctl run --metrics NAME' asks for them.");
    }
    draw_sheet(screen, gmd_field(answer, "launches"), gmd_field(answer, "counters"), true, top);
    if (n_omitted > 0)
        gmd_screen_say(screen, GMD_WARNING, 0,
                       "Only in the totals: %s. From a capture, 'gpumemctl export --format csv "
                       "--per-launch' has all that it recorded.",
                       gmd_label_plural(n_omitted, "earlier launch", "earlier launches").text);
}
