#include "cli/render/kernels.h"
#include "cli/command.h"
#include "cli/cupti_notice.h"
#include "cli/render/counters.h"
#include "cli/render/groups.h"
#include "cli/render/present.h"
#include "cli/render/regions.h"
#include "cli/source/source.h"
#include "proto/grouping.h"

#define DEFAULT_KERNELS 20U

static void draw_counters(struct gmd_screen *screen, json_object *answer,
                          const struct gmd_options *options)
{
    gmd_draw_counters(screen, gmd_field(answer, "counters"), gmd_field(answer, "kernels"),
                      gmd_options_top(options, DEFAULT_KERNELS));
    if (GMD_GIVEN(options, PER_LAUNCH))
        gmd_draw_counted_launches(screen, answer, options->top);
}

static bool takes_window(json_object *answer, const struct gmd_options *options)
{
    return !GMD_GIVEN(options, FILE) && gmd_field_true(answer, "active");
}

/* What an answer from the counted launches lacks, and how to get it. */
static void draw_sampling(struct gmd_screen *screen, json_object *answer,
                          const struct gmd_options *options)
{
    gmd_screen_newline(screen);
    gmd_draw_estimate_remark(screen, gmd_field(answer, "kernels"));
    if (gmd_field(answer, "cupti_problem"))
        gmd_screen_say(screen, GMD_DIM, 0, "Copies and memsets are not seen without CUPTI.");
    else if (!takes_window(answer, options))
        gmd_screen_say(screen, GMD_DIM, 0,
                       "Copies and memsets are not seen. --kernels on records them, with exact "
                       "times, from a job's start.");
    else
        gmd_screen_say(
            screen, GMD_DIM, 0,
            "Copies and memsets are not seen. 'gpumemctl kernels %s --for 5s' records "
            "them, with exact times, in a running job; --kernels on does from the start.",
            gmd_label_id(gmd_field_int(answer, "pid")).text);
}

static struct gmd_label label_rows(json_object *kernels)
{
    int64_t n_rows = (int64_t)gmd_length(kernels);

    GMD_EACH (kernel, kernels)
        if (gmd_field_true(kernel, "is_graph"))
            return gmd_label_plural(n_rows, "graph", "kernels and graphs");
    return gmd_label_plural(n_rows, "kernel", "kernels");
}

static void draw(struct gmd_screen *screen, json_object *answer, const struct gmd_options *options)
{
    json_object *kernels = gmd_field(answer, "kernels");
    json_object *copies = gmd_field(answer, "copies");
    struct gmd_label pid = gmd_label_id(gmd_field_int(answer, "pid"));
    bool is_off = gmd_field_is(answer, "kernel_state", "off") && !GMD_GIVEN(options, FOR);

    if (gmd_field_is(answer, "clock", "elapsed")) {
        gmd_screen_say(screen, GMD_PLAIN, 0, "This kind of file has no kernel records.");
        return;
    }
    if (is_off && gmd_length(kernels) == 0 && gmd_length(copies) == 0) {
        if (!takes_window(answer, options))
            gmd_screen_say(screen, GMD_PLAIN, 0, "PID %s has kernel records off.", pid.text);
        else
            gmd_screen_say(
                screen, GMD_PLAIN, 0,
                "PID %s has kernel records off. While it runs, 'gpumemctl kernels %s --for "
                "5s' turns them on for that long.",
                pid.text, pid.text);
        gmd_draw_cupti_problem(screen, answer, 0);
        draw_counters(screen, answer, options);
        return;
    }

    struct gmd_label window = {""};
    if (GMD_GIVEN(options, FOR))
        window = gmd_label(" in %s", gmd_label_ns((int64_t)options->for_ns).text);
    gmd_screen_say(screen, GMD_BOLD, 0, "PID %s: %s of %s%s", pid.text,
                   gmd_label_plural(gmd_sum_field(kernels, "count"), "launch", "launches").text,
                   label_rows(kernels).text, window.text);
    gmd_draw_doubts(screen, answer);
    gmd_draw_cupti_problem(screen, answer, 0);

    if (gmd_length(kernels) > 0 && gmd_is_by_place(answer)) {
        gmd_screen_newline(screen);
        gmd_draw_kernel_places(screen, answer, gmd_options_top(options, DEFAULT_KERNELS));
    } else if (gmd_length(kernels) > 0) {
        gmd_screen_newline(screen);
        gmd_draw_kernels(screen, kernels, gmd_sum_known(kernels, "total_ns"),
                         gmd_options_top(options, DEFAULT_KERNELS));
    }
    if (gmd_length(copies) > 0) {
        gmd_screen_newline(screen);
        gmd_draw_copies(screen, copies);
    }
    if (gmd_field_true(answer, "estimated"))
        draw_sampling(screen, answer, options);
    draw_counters(screen, answer, options);
}

/* Before the window, which may be long and may be interrupted. */
static void announce_cupti(const struct gmd_options *options)
{
    json_object *processes = gmd_processes_without_cupti(options, &options->selector);
    size_t n_watchable = 0;

    /* Only a viewer who may see a process's kernels gets its arguments. */
    GMD_EACH (process, processes)
        n_watchable += gmd_field(process, "arguments") && !gmd_field_true(process, "suspended");
    /* With more, the selector is ambiguous and nothing starts. */
    if (n_watchable == 1)
        gmd_cupti_notice_say();
    json_object_put(processes);
}

static int kernels_main(struct gmd_options *options)
{
    if (GMD_GIVEN(options, FOR) && GMD_GIVEN(options, FILE))
        return gmd_usage_error(&gmd_command_kernels, "--for watches a running job, not a capture");
    if (GMD_GIVEN(options, BY) && !gmd_grouping_is_by_place(options->by))
        return gmd_usage_error(&gmd_command_kernels,
                               "kernels go --by region, label or region,label");

    if (GMD_GIVEN(options, FOR))
        announce_cupti(options);

    Gmd__Query query = gmd_query_from_options(GMD__TOPIC__TOPIC_KERNELS, options);
    json_object *answer = gmd_ask_once(options, &query);
    gmd_present_limit(options, answer, gmd_is_by_place(answer) ? "groups" : "kernels");
    return gmd_present(options, answer, draw);
}

const struct gmd_command gmd_command_kernels = {
    .name = "kernels",
    .summary = "count and time a process's kernels and copies",
    .usage = "[PID] [OPTION...]",
    .description = "Lists kernels by their total GPU time, then copies and memsets. Where kernels\n"
                   "are sampled, times are estimates, marked ~, and copies are not seen. --for\n"
                   "records all that runs from now on, in any job; that starts CUPTI in it.\n"
                   "A terminal gets short names; a pipe gets them whole.\n"
                   "A job that was run with --metrics has its hardware counters here too.\n",
    .examples = "  gpumemctl kernels 4211\n"
                "  gpumemctl kernels 4211 --for 5s --top 5\n"
                "  gpumemctl kernels 4211 --by region\n"
                "  gpumemctl kernels --file solver.gpumem --per-launch\n",
    .options = GMD_OPTS_QUERY | GMD_OPT(ID) | GMD_OPT(FOR) | GMD_OPT(TOP) | GMD_OPT(BY) |
               GMD_OPT(DEPTH) | GMD_OPT(PER_LAUNCH),
    .operands = GMD_OPERANDS_PID,
    .main = kernels_main,
    .draw = draw,
};
