#include "cli/plot/chart.h"

#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "cli/plot/palette.h"
#include "cli/render/allocator.h"
#include "cli/render/process.h"
#include "common/common.h"

#define MIN_SECONDS 1e-6
#define MAX_GPUS_NAMED 4U

static double number_at(json_object *list, size_t index)
{
    return json_object_get_double(gmd_item(list, index));
}

double gmd_chart_seconds(const struct gmd_chart *chart, json_object *time)
{
    return time ? fmax(json_object_get_double(time) - chart->start_time, 0) : NAN;
}

GMD_PRINTF(2) static void add_note(struct gmd_chart *chart, const char *format, ...)
{
    char *text;
    GMD_FORMAT_ARGUMENTS(text, format);
    gmd_words_add(&chart->notes, gmd_printable(text));
    free(text);
}

static char *name_subject(json_object *answer)
{
    json_object *processes = gmd_field(answer, "processes");
    json_object *process = gmd_item(processes, 0);
    if (gmd_length(processes) != 1)
        return gmd_sprintf("%zu processes", gmd_length(processes));

    const char *job = gmd_field_text(process, "job", "");
    const char *command = gmd_process_name(process, job + strcspn(job, ":") + !!*job);
    int64_t pid = gmd_field_int(process, "pid");
    int64_t rank = gmd_field_int(process, "rank");
    if (pid == GMD_UNKNOWN)
        return gmd_sprintf("%s", command);
    return gmd_sprintf("%s (PID %s%s%s)", command, gmd_label_id(pid).text,
                       rank == GMD_UNKNOWN ? "" : ", rank ",
                       rank == GMD_UNKNOWN ? "" : gmd_label_id(rank).text);
}

static struct gmd_label name_gpus(json_object *gpus)
{
    size_t n_gpus = gmd_length(gpus);
    if (!gmd_field(gmd_item(gpus, 0), "uuid"))
        return gmd_label("%s", "");
    if (n_gpus > MAX_GPUS_NAMED)
        return gmd_label(" on %zu GPUs together", n_gpus);

    struct gmd_label label = gmd_label(" on GPU%s", n_gpus > 1 ? "s" : "");
    GMD_EACH (gpu, gpus)
        label = gmd_label(
            "%s%s %s", label.text, gpu_index > 0 ? "," : "",
            gmd_label_gpu(gmd_field_int(gpu, "index"), gmd_field_text(gpu, "uuid", NULL)).text);
    return gmd_label("%s%s", label.text, n_gpus > 1 ? " together" : "");
}

static char *make_title(json_object *answer)
{
    char *subject = name_subject(answer);
    char *text =
        gmd_sprintf("%s: %s memory%s, by %s", subject, gmd_field_text(answer, "space", "?"),
                    name_gpus(gmd_field(answer, "gpus")).text, gmd_field_text(answer, "by", "?"));
    char *title = gmd_printable(text);
    free(subject);
    free(text);
    return title;
}

/* Returns false if a maximum is not exact. */
static bool read_groups(struct gmd_chart *chart)
{
    json_object *groups = gmd_field(chart->answer, "groups");
    bool are_exact = true;

    chart->groups = gmd_must(calloc(gmd_length(groups) + 1, sizeof(*chart->groups)));
    GMD_EACH (group, groups) {
        bool is_other = gmd_field_true(group, "other");
        bool is_exact = gmd_field_true(group, "exact");
        chart->groups[chart->n_groups++] = (struct gmd_chart_group){
            .name = is_other ? gmd_sprintf("other (%s more)",
                                           gmd_label_count(gmd_field_int(group, "n_groups")).text)
                             : gmd_printable(gmd_field_text(group, "name", "?")),
            .maximum = gmd_label_size_marked(gmd_field_int(group, "max_bytes"), is_exact),
            .max_seconds = gmd_chart_seconds(chart, gmd_field(group, "max_time")),
            .colour = is_other ? GMD_COLOUR_OTHER : gmd_group_colour(group_index),
            .is_other = is_other,
        };
        are_exact &= is_exact;
    }
    return are_exact;
}

/* How long a group holds anything, divided by how many times its own height it rises and falls. */
static double steadiness(const struct gmd_chart *chart, size_t group)
{
    json_object *points = gmd_field(chart->answer, "points");
    double held_seconds = 0;
    double travelled_bytes = 1;
    double max_bytes = 0;

    for (size_t i = 1; i < gmd_length(points); i++) {
        json_object *before = gmd_item(points, i - 1);
        json_object *after = gmd_item(points, i);
        if (number_at(before, group + 2) > 0)
            held_seconds += number_at(after, 0) - number_at(before, 0);
        travelled_bytes += fabs(number_at(after, group + 2) - number_at(before, group + 2));
        max_bytes = fmax(max_bytes, number_at(before, group + 2));
    }
    if (chart->groups[group].is_other)
        return -1;
    return held_seconds * max_bytes / fmax(travelled_bytes, 2 * max_bytes);
}

/* The steadiest go at the bottom, where they give the others a level floor. */
static void stack_groups(struct gmd_chart *chart)
{
    double *scores = gmd_must(calloc(chart->n_groups + 1, sizeof(*scores)));

    chart->bands = gmd_must(calloc(chart->n_groups + 1, sizeof(*chart->bands)));
    for (size_t group = 0; group < chart->n_groups; group++) {
        size_t at = group;
        scores[group] = steadiness(chart, group);
        for (; at > 0 && scores[chart->bands[at - 1]] < scores[group]; at--)
            chart->bands[at] = chart->bands[at - 1];
        chart->bands[at] = group;
    }
    free(scores);
}

static void add_oom(struct gmd_chart *chart, json_object *time, struct gmd_label text)
{
    double seconds = gmd_chart_seconds(chart, time);
    if (!(seconds >= chart->from - MIN_SECONDS && seconds <= chart->to + MIN_SECONDS))
        return;

    size_t at = chart->n_ooms++;
    for (; at > 0 && chart->ooms[at - 1].seconds > seconds; at--)
        chart->ooms[at] = chart->ooms[at - 1];
    chart->ooms[at] = (struct gmd_chart_oom){seconds, text};
}

/* A caching allocator tries again at once, and two marks would cover each other. */
static bool is_one_moment(const struct gmd_chart *chart, json_object *oom)
{
    double first = gmd_chart_seconds(chart, gmd_field(oom, "time"));
    double last = gmd_chart_seconds(chart, gmd_field(oom, "last_time"));
    return last <= chart->to && last - first < (chart->to - chart->from) / 100;
}

static void read_ooms(struct gmd_chart *chart)
{
    json_object *ooms = gmd_field(chart->answer, "ooms");
    bool names_process = !gmd_field(chart->answer, "key");

    chart->ooms = gmd_must(calloc(2 * gmd_length(ooms) + 1, sizeof(*chart->ooms)));
    GMD_EACH (oom, ooms) {
        int64_t count = gmd_field_int(oom, "count");
        struct gmd_label text = gmd_label("out of memory");
        if (names_process)
            text =
                gmd_label("%s in PID %s", text.text, gmd_label_id(gmd_field_int(oom, "pid")).text);

        /* The size is that of the last request. */
        struct gmd_label detail =
            gmd_label("asked for %s", gmd_field(oom, "requested_bytes")
                                          ? gmd_label_size_of(oom, "requested_bytes").text
                                          : "a context");
        if (count > 1 && is_one_moment(chart, oom))
            detail = gmd_label("%s, try %s", detail.text, gmd_label_count(count).text);
        else if (count > 1)
            add_oom(chart, gmd_field(oom, "time"),
                    gmd_label("%s (first of %s)", text.text, gmd_label_count(count).text));
        add_oom(chart, gmd_field(oom, "last_time"), gmd_label("%s (%s)", text.text, detail.text));
    }
}

static void add_allocator_notes(struct gmd_chart *chart)
{
    json_object *processes = gmd_field(chart->answer, "processes");
    json_object *process = gmd_length(processes) == 1 ? gmd_item(processes, 0) : NULL;
    json_object *gpus = gmd_field(chart->answer, "gpus");
    json_object *gpu = gmd_length(gpus) == 1 ? gmd_item(gpus, 0) : NULL;
    bool is_device = gmd_field_is(chart->answer, "space", "device");
    const struct gmd_framework *framework = gmd_framework_of(process);

    bool has_figures =
        gmd_allocator_figures(gpu) && (is_device || gmd_field_true(chart->answer, "sampled"));
    if (has_figures && gmd_framework_of(gpu)->is_pool)
        add_note(chart, "%s, last seen: %s in use (peak %s) of a pool of %s.",
                 gmd_framework_of(gpu)->name, gmd_allocator_size(process, gpu, "tensor_bytes").text,
                 gmd_allocator_size(process, gpu, "peak_tensor_bytes").text,
                 gmd_allocator_size(process, gpu, "reserved_bytes").text);
    else if (has_figures)
        add_note(chart,
                 "%s, last seen: live tensors %s (true peak %s), reusable cache %s, "
                 "fragments %s.",
                 gmd_framework_of(gpu)->name, gmd_allocator_size(process, gpu, "tensor_bytes").text,
                 gmd_allocator_size(process, gpu, "peak_tensor_bytes").text,
                 gmd_allocator_size(process, gpu, "cache_bytes").text,
                 gmd_allocator_size(process, gpu, "fragment_bytes").text);
    if (gmd_field_is(chart->answer, "by", "role") &&
        !gmd_field_true(gmd_allocator_figures(gmd_item(processes, 0)), "all_lines"))
        add_note(chart,
                 "'other' includes the tensors under 1 MiB. 'gpumemctl run --%s' tells their roles "
                 "apart.",
                 framework->key);
    if (is_device && framework->is_pool && gmd_allocator_needs_option(framework, process))
        add_note(chart, "--space %s draws the use of %s's pool.", framework->key, framework->name);
    else if (is_device && !framework->is_pool &&
             gmd_field_true(gmd_field(process, framework->key), "exact") &&
             gmd_field_is(gmd_field(process, framework->key), "state", "on"))
        add_note(chart,
                 "--by role draws what %s's tensors are for, --space tensor their lines, and "
                 "--space %s the parts of its segments.",
                 framework->name, framework->key);
    else if (is_device && gmd_field_is(gmd_field(process, framework->key), "state", "on"))
        add_note(chart, "--space %s draws %s's parts, and --space tensor its tensors by line.",
                 framework->key, framework->name);
    else if (is_device && gmd_field_is(gmd_field(process, framework->key), "state", "off"))
        add_note(chart, "'gpumemctl run --%s' shows the tensors inside %s's segments.",
                 framework->key, framework->name);
}

static void add_notes(struct gmd_chart *chart, bool are_exact)
{
    json_object *answer = chart->answer;
    int64_t n_hidden = gmd_field_int(answer, "n_hidden");
    int64_t n_untraced = gmd_field_int(answer, "n_untraced");

    if (!gmd_field_true(answer, "complete"))
        add_note(chart, "~ Not known to be exact: %s.",
                 gmd_field_text(answer, "incomplete_reason", "records are missing"));
    else if (gmd_field_true(answer, "sampled"))
        add_note(chart, "~ At least this much: %s is looked into at intervals.",
                 gmd_framework_of(gmd_item(gmd_field(answer, "processes"), 0))->name);
    else if (!are_exact && chart->from > 0)
        add_note(chart, "~ An estimate: the history is thinned.");
    else if (!are_exact && gmd_field_true(answer, "exact_sum"))
        add_note(chart, "~ At least this much: the history is thinned, and keeps only the total's "
                        "spikes.");
    if (!gmd_field_true(answer, "exact_sum"))
        add_note(chart, "~ The total is an estimate: it adds up histories that are thinned, have "
                        "gaps, follow different clocks or were suspended.");
    if (n_hidden > 0)
        add_note(chart, "Not shown: %s of other users.",
                 gmd_label_plural(n_hidden, "process", "processes").text);
    if (n_untraced > 0)
        add_note(chart, "Not shown: %s.",
                 gmd_label_plural(n_untraced, "untraced process", "untraced processes").text);
    if (gmd_field_true(answer, "caching_allocator"))
        add_note(chart,
                 "A caching allocator shows as its segments, under whatever grew the cache.");
}

void gmd_chart_init(struct gmd_chart *chart, json_object *answer)
{
    json_object *points = gmd_field(answer, "points");
    json_object *peak = gmd_field(answer, "peak");
    json_object *gpus = gmd_field(answer, "gpus");
    bool is_exact = gmd_field_true(peak, "exact");

    *chart = (struct gmd_chart){.answer = answer,
                                .title = make_title(answer),
                                .start_time = gmd_field_real(answer, "start_time"),
                                .from = number_at(gmd_item(points, 0), 0),
                                .peak_bytes = fmax(gmd_field_real(peak, "bytes"), 0)};
    chart->to =
        fmax(number_at(gmd_item(points, gmd_length(points) - 1), 0), chart->from + MIN_SECONDS);
    chart->peak_seconds = gmd_chart_seconds(chart, gmd_field(peak, "time"));
    chart->peak = gmd_label("peak %s at %s",
                            gmd_label_size_marked(gmd_field_int(peak, "bytes"), is_exact).text,
                            gmd_label_seconds(chart->peak_seconds).text);

    double capacity_bytes = gmd_field_real(gmd_item(gpus, 0), "total_bytes");
    if (gmd_length(gpus) == 1 && gmd_field_is(answer, "space", "device") &&
        capacity_bytes <= 1.5 * chart->peak_bytes)
        chart->capacity_bytes = capacity_bytes;
    read_ooms(chart);
    add_notes(chart, read_groups(chart) && is_exact);
    add_allocator_notes(chart);
    stack_groups(chart);
}

void gmd_chart_deinit(struct gmd_chart *chart)
{
    for (size_t i = 0; i < chart->n_groups; i++)
        free(chart->groups[i].name);
    for (size_t i = 0; i < chart->notes.n_items; i++)
        free(chart->notes.items[i]);
    free(chart->groups);
    free(chart->bands);
    free(chart->ooms);
    free(chart->notes.items);
    free(chart->title);
}

size_t gmd_chart_column_of(const struct gmd_chart *chart, double seconds, size_t n_columns)
{
    double column = (seconds - chart->from) / (chart->to - chart->from) * (double)n_columns;
    return (size_t)fmin(fmax(column, 0), (double)n_columns - 1);
}

double *gmd_chart_columns(const struct gmd_chart *chart, size_t n_columns)
{
    json_object *points = gmd_field(chart->answer, "points");
    double *tops = gmd_must(calloc(n_columns * chart->n_groups + 1, sizeof(*tops)));
    json_object *held = NULL;
    size_t next = 0;

    for (size_t column = 0; column < n_columns; column++) {
        json_object *highest = held;
        for (json_object *point;
             (point = gmd_item(points, next)) &&
             gmd_chart_column_of(chart, number_at(point, 0), n_columns) <= column;
             next++) {
            if (number_at(point, 1) >= number_at(highest, 1))
                highest = point;
            held = point;
        }
        double top = 0;
        for (size_t i = 0; i < chart->n_groups; i++) {
            top += number_at(highest, chart->bands[i] + 2);
            tops[column * chart->n_groups + i] = top;
        }
    }
    return tops;
}

void gmd_chart_find_gaps(const struct gmd_chart *chart, bool *is_gap, size_t n_columns)
{
    GMD_EACH (gap, gmd_field(chart->answer, "gaps")) {
        size_t first =
            gmd_chart_column_of(chart, gmd_chart_seconds(chart, gmd_item(gap, 0)), n_columns);
        size_t last =
            gmd_chart_column_of(chart, gmd_chart_seconds(chart, gmd_item(gap, 1)), n_columns);
        for (size_t column = first; column <= last; column++)
            is_gap[column] = true;
    }
}

struct gmd_label gmd_chart_time_caption(const struct gmd_chart *chart)
{
    if (gmd_field_is(chart->answer, "clock", "elapsed"))
        return gmd_label("time since the start");
    return gmd_label("time since %s", gmd_label_time(chart->start_time).text);
}
