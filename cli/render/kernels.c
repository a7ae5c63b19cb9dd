#include "cli/render/kernels.h"

#include <string.h>

#include "cli/render/table.h"
#include "common/common.h"

struct gmd_label gmd_label_shape(json_object *dimensions)
{
    size_t n_shown = gmd_length(dimensions);
    while (n_shown > 1 && json_object_get_int64(gmd_item(dimensions, n_shown - 1)) == 1)
        n_shown--;

    struct gmd_label label = {"-"};
    for (size_t i = 0; i < n_shown; i++)
        label = gmd_label("%s%s%s", i ? label.text : "", i ? "x" : "",
                          gmd_label_id(json_object_get_int64(gmd_item(dimensions, i))).text);
    return label;
}

static struct gmd_label mark(json_object *work, struct gmd_label figure)
{
    bool is_marked = gmd_field_true(work, "estimated") && strcmp(figure.text, "-") != 0;
    return gmd_label("%s%s", is_marked ? "~" : "", figure.text);
}

struct gmd_label gmd_label_work_ns(json_object *work, int64_t ns)
{
    return mark(work, gmd_label_ns(ns));
}

struct gmd_label gmd_label_work_share(json_object *work, int64_t ns, int64_t all_ns)
{
    return mark(work, gmd_label_percent(ns, all_ns));
}

static json_object *find_estimate(json_object *kernels)
{
    GMD_EACH (kernel, kernels)
        if (gmd_field_true(kernel, "estimated"))
            return kernel;
    return NULL;
}

void gmd_draw_estimate_remark(struct gmd_screen *screen, json_object *kernels)
{
    int64_t n_untimed = gmd_sum_known(kernels, "n_bad_times");

    if (!find_estimate(kernels))
        return;
    gmd_screen_say(
        screen, GMD_DIM, 0, "Times with ~ are estimates from %s.",
        gmd_label_plural(gmd_sum_known(kernels, "n_timed"), "timed launch", "timed launches").text);
    if (n_untimed > 0)
        gmd_screen_say(screen, GMD_DIM, 0, "Times and shares leave out %s with no estimate.",
                       gmd_label_plural(n_untimed, "launch", "launches").text);
}

void gmd_draw_cupti_problem(struct gmd_screen *screen, json_object *process, size_t indent)
{
    const char *problem = gmd_field_text(process, "cupti_problem", NULL);

    if (problem)
        gmd_screen_say(
            screen, GMD_WARNING, indent, "CUPTI could not start%s: %s",
            gmd_field_is(process, "kernel_state", "sampled") ? ", so kernels are only sampled" : "",
            problem);
}

static void add_kernel(struct gmd_table *table, struct gmd_screen *screen, json_object *kernel,
                       int64_t all_ns, const char *why_untimed)
{
    int64_t count = gmd_field_int(kernel, "count");
    int64_t n_bad = GMD_MAX(gmd_field_int(kernel, "n_bad_times"), 0);
    int64_t n_timed = count > n_bad ? count - n_bad : 0;
    int64_t total_ns = n_timed > 0 ? gmd_field_int(kernel, "total_ns") : GMD_UNKNOWN;

    struct gmd_label launches = gmd_label_count(count);
    if (n_bad > 0 && gmd_field_true(kernel, "estimated"))
        why_untimed = n_timed > 0
                          ? "In some regions or on some GPUs, none of these launches was timed."
                          : "None of these launches was timed.";
    if (n_bad > 0)
        launches =
            gmd_label("%s[%zu]", launches.text,
                      gmd_screen_note(screen, "%s They count, but add to no time.", why_untimed));
    gmd_table_add(table, GMD_PLAIN, gmd_label_work_ns(kernel, total_ns).text);
    gmd_table_add(table, GMD_PLAIN, gmd_label_work_share(kernel, total_ns, all_ns).text);
    gmd_table_add(table, GMD_PLAIN, launches.text);
    gmd_table_add(table, GMD_PLAIN,
                  gmd_label_work_ns(kernel, total_ns >= 0 ? total_ns / n_timed : GMD_UNKNOWN).text);
    gmd_table_add(table, GMD_PLAIN,
                  gmd_label_work_ns(kernel, gmd_field_int(kernel, "min_ns")).text);
    gmd_table_add(table, GMD_PLAIN,
                  gmd_label_work_ns(kernel, gmd_field_int(kernel, "max_ns")).text);
    gmd_table_add(table, GMD_DIM, gmd_label_shape(gmd_field(kernel, "grid")).text);
    gmd_table_add(table, GMD_DIM, gmd_label_shape(gmd_field(kernel, "block")).text);
    gmd_table_add(table, GMD_PLAIN, gmd_field_text(kernel, "name", "?"));
}

void gmd_draw_kernels(struct gmd_screen *screen, json_object *kernels, int64_t all_ns, size_t top)
{
    static const struct gmd_column columns[] = {
        {"TIME", .right = true},
        {"SHARE", .right = true, .expendable = 1},
        {"COUNT", .right = true},
        {"MEAN", .right = true, .expendable = 2},
        {"MIN", .right = true, .sparse = true, .expendable = 4},
        {"MAX", .right = true, .sparse = true, .expendable = 3},
        {"GRID", .right = true, .sparse = true, .expendable = 5},
        {"BLOCK", .right = true, .sparse = true, .expendable = 6},
        {"KERNEL", .fit = gmd_fit_symbol, .min_width = 44},
    };
    struct gmd_table table = GMD_TABLE_INIT(columns);
    int64_t rest_ns = 0;
    int64_t rest_count = 0;
    const char *why_untimed = gmd_sum_field(kernels, "n_measured") > 0
                                  ? "Launches are not timed while counters are read."
                                  : "Some of these launches came with no usable time.";

    GMD_EACH (kernel, kernels) {
        if (kernel_index < top) {
            add_kernel(&table, screen, kernel, all_ns, why_untimed);
        } else {
            rest_ns = gmd_add(rest_ns, GMD_MAX(gmd_field_int(kernel, "total_ns"), 0));
            rest_count = gmd_add(rest_count, gmd_field_int(kernel, "count"));
        }
    }
    if (gmd_length(kernels) > top) {
        json_object *estimate = find_estimate(kernels);
        rest_ns = rest_ns > 0 ? rest_ns : GMD_UNKNOWN;
        gmd_table_add(&table, GMD_DIM, gmd_label_work_ns(estimate, rest_ns).text);
        gmd_table_add(&table, GMD_DIM, gmd_label_work_share(estimate, rest_ns, all_ns).text);
        gmd_table_add(&table, GMD_DIM, gmd_label_count(rest_count).text);
        gmd_table_skip_to_last(&table);
        gmd_table_addf(&table, GMD_DIM, "... %zu more", gmd_length(kernels) - top);
    }
    gmd_table_finish(&table, screen);
}

void gmd_draw_copies(struct gmd_screen *screen, json_object *copies)
{
    static const struct gmd_column columns[] = {
        {"TIME", .right = true},
        {"COUNT", .right = true},
        {"BYTES", .right = true},
        {"COPY", .fit = gmd_fit_text, .min_width = 8},
    };
    struct gmd_table table = GMD_TABLE_INIT(columns);

    GMD_EACH (copy, copies) {
        int64_t total_ns = gmd_field_int(copy, "total_ns");
        gmd_table_add(&table, GMD_PLAIN, gmd_label_ns(total_ns > 0 ? total_ns : GMD_UNKNOWN).text);
        gmd_table_add(&table, GMD_PLAIN, gmd_label_count(gmd_field_int(copy, "count")).text);
        gmd_table_add(&table, GMD_PLAIN, gmd_label_size_of(copy, "bytes").text);
        gmd_table_add(&table, GMD_PLAIN, gmd_field_text(copy, "name", "?"));
    }
    gmd_table_finish(&table, screen);
}
