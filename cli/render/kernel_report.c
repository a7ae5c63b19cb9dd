#include "cli/render/kernel_report.h"

#include "cli/render/counters.h"
#include "cli/render/groups.h"
#include "cli/render/kernels.h"
#include "cli/render/regions.h"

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

void gmd_draw_kernel_report(struct gmd_screen *screen, json_object *answer,
                            const struct gmd_options *options)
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
