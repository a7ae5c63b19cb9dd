#include "cli/run/summary.h"

#include <stdlib.h>
#include <string.h>

#include "cli/render/allocator.h"
#include "cli/render/counters.h"
#include "cli/render/leaks.h"
#include "cli/render/oom.h"
#include "cli/render/process.h"
#include "cli/run/checks.h"
#include "cli/run/figures.h"
#include "cli/run/unseen.h"
#include "common/common.h"

#define LEAKERS_SHOWN 4U
#define UNSEEN_SHOWN 4U
#define MEASURED_KERNELS_SHOWN 20U

static void draw_heading(struct gmd_screen *screen, json_object *summary)
{
    int64_t signal_number = gmd_field_int(summary, "signal");
    struct gmd_label ending =
        signal_number > 0
            ? gmd_label("died of signal %d (%s)", (int)signal_number, strsignal((int)signal_number))
            : gmd_label("exited with status %s",
                        gmd_label_id(gmd_field_int(summary, "exit_status")).text);
    bool used_none =
        gmd_length(gmd_field(summary, "processes")) == 0 && gmd_field_true(summary, "complete");

    gmd_screen_say(screen, GMD_BOLD, 0, "gpumemctl: %s %s after %s%s",
                   gmd_process_name(summary, "the job"), ending.text,
                   gmd_label_seconds(gmd_field_real(summary, "seconds")).text,
                   used_none ? "; no process used CUDA" : "");
    if (!gmd_field_true(summary, "complete"))
        gmd_screen_say(screen, GMD_WARNING, 0, "%s: %s",
                       gmd_length(gmd_field(summary, "processes")) > 0
                           ? "Processes may be missing here"
                           : "Its use of the GPU is unknown",
                       gmd_field_text(summary, "incomplete_reason", "-"));
}

static void draw_unseen(struct gmd_screen *screen, json_object *summary)
{
    json_object *unseen = gmd_field(summary, "unseen");

    for (size_t i = 0; i < GMD_MIN(gmd_length(unseen), UNSEEN_SHOWN); i++) {
        struct gmd_error text = gmd_unseen_describe(gmd_item(unseen, i));
        if (!gmd_field_is(summary, "incomplete_reason", text.message))
            gmd_screen_say(screen, GMD_WARNING, 0, "%s", text.message);
    }
    if (gmd_length(unseen) > UNSEEN_SHOWN)
        gmd_screen_say(screen, GMD_WARNING, 0, "... and %zu more; --json lists them all.",
                       gmd_length(unseen) - UNSEEN_SHOWN);

    json_object *daemons = gmd_field(summary, "left_running");
    if (gmd_length(daemons) > 0)
        gmd_screen_say(screen, GMD_PLAIN, 0,
                       "The job left %s running, %s %s, with no use of CUDA so far. Later use is "
                       "not covered here.",
                       gmd_label_plural((int64_t)gmd_length(daemons), "daemon", "daemons").text,
                       gmd_length(daemons) > 1 ? "such as" : "which is",
                       gmd_process_title(gmd_item(daemons, 0)).text);
}

static bool is_fatal(json_object *summary, json_object *oom)
{
    return gmd_field_int(summary, "exit_status") != 0 && !gmd_field_is(oom, "outcome", "recovered");
}

/* The report of a failure has the roles at that moment, which say more than those at the peak. */
static bool has_fatal_roles(json_object *summary)
{
    GMD_EACH (oom, gmd_field(summary, "ooms"))
        if (is_fatal(summary, oom) && gmd_field(oom, "roles"))
            return true;
    return false;
}

static void draw_ooms(struct gmd_screen *screen, json_object *summary)
{
    json_object *ooms = gmd_field(summary, "ooms");
    json_object *fatal = gmd_list_new();

    GMD_EACH (oom, ooms)
        if (is_fatal(summary, oom))
            gmd_append(fatal, json_object_get(oom));

    if (gmd_length(ooms) > 0)
        gmd_screen_newline(screen);
    if (gmd_length(fatal) > 0)
        gmd_draw_oom(screen, gmd_item(fatal, 0), GMD_OOM_BRIEF);
    else if (gmd_length(ooms) > 0)
        gmd_screen_say(
            screen, GMD_WARNING, 0,
            "%s failed for lack of memory, and the job went on. 'gpumemctl ooms --job "
            "%s' has the reports.",
            gmd_label_plural(gmd_sum_field(ooms, "count"), "allocation", "allocations").text,
            gmd_field_text(gmd_item(ooms, 0), "job", "-"));
    if (gmd_length(fatal) > 1) {
        gmd_screen_newline(screen);
        gmd_screen_say(screen, GMD_BAD, 0, "That failure came first. These followed:");
        gmd_draw_oom_table(screen, fatal, 1);
    }
    json_object_put(fatal);
}

/* Only the first failure has a whole report, and that has the stacks of its tensors. */
static bool has_shown_growth(json_object *summary, json_object *process)
{
    GMD_EACH (oom, gmd_field(summary, "ooms"))
        if (is_fatal(summary, oom))
            return gmd_field(oom, "growth") && gmd_field(oom, "largest_tensors") &&
                   gmd_field_int(oom, "key") == gmd_field_int(process, "key");
    return false;
}

static void draw_leakers(struct gmd_screen *screen, json_object *summary,
                         const struct gmd_options *options)
{
    size_t n_leakers = 0;
    GMD_EACH (process, gmd_field(summary, "processes")) {
        json_object *leaks = gmd_field(process, "leaks");
        if (!GMD_GIVEN(options, ERROR_EXITCODE) && has_shown_growth(summary, process))
            continue;
        if (gmd_length(gmd_field(leaks, "groups")) == 0 || n_leakers++ >= LEAKERS_SHOWN)
            continue;
        gmd_screen_newline(screen);
        gmd_draw_leaks(screen, leaks, options);
    }
    if (n_leakers > LEAKERS_SHOWN)
        gmd_screen_say(screen, GMD_BAD, 0, "... and %zu more leaked; --json lists them all.",
                       n_leakers - LEAKERS_SHOWN);
    gmd_screen_print_notes(screen);
}

/* Once for the job, unless a list of leaks has said it. Helpers beside a framework need no remark.
 */
static void draw_allocator_remarks(struct gmd_screen *screen, json_object *processes)
{
    json_object *chosen = NULL;

    GMD_EACH (process, processes) {
        json_object *allocator = gmd_allocator_figures(process);
        if (gmd_field_is(allocator, "state", "on") ||
            (allocator && gmd_length(gmd_field(gmd_field(process, "leaks"), "groups")) > 0))
            return;
        if (allocator && !chosen)
            chosen = process;
    }
    gmd_draw_allocator_remarks(screen, chosen);
}

static void draw_capture(struct gmd_screen *screen, json_object *summary)
{
    const char *path = gmd_field_text(summary, "capture", NULL);
    const char *failure = gmd_field_text(summary, "capture_error", NULL);

    if (path || failure)
        gmd_screen_newline(screen);
    if (failure)
        gmd_screen_say(screen, GMD_WARNING, 0, "%s: %s",
                       path ? "The capture is incomplete" : "There is no capture", failure);
    if (gmd_field_true(summary, "capture_thinned"))
        gmd_screen_say(screen, GMD_PLAIN, 0,
                       "The capture's older events were thinned to keep it under --max-size. "
                       "Its peaks and totals are exact.");
    if (!path || strcmp(path, "-") == 0)
        return;

    const char *command = gmd_length(gmd_field(summary, "processes")) == 1 ? "show" : "ps";
    char *quoted = gmd_quote_capture(path);
    /* On one line whatever its length, so that it can be copied. */
    char *line = gmd_sprintf("  gpumemctl %s %s",
                             gmd_length(gmd_field(summary, "ooms")) > 0 ? "ooms" : command, quoted);
    gmd_screen_say(screen, GMD_PLAIN, 0, "To open the capture:");
    gmd_screen_put(screen, GMD_ACCENT, line);
    gmd_screen_newline(screen);
    free(line);
    free(quoted);
}

void gmd_draw_summary(struct gmd_screen *screen, json_object *answer,
                      const struct gmd_options *options)
{
    draw_heading(screen, answer);
    draw_unseen(screen, answer);
    gmd_draw_tensor_peak(screen, gmd_field(answer, "processes"), !has_fatal_roles(answer));
    if (gmd_length(gmd_field(answer, "processes")) > 0)
        gmd_draw_run_figures(screen, answer);
    json_object *counters = gmd_field(answer, "counters");
    gmd_draw_counters(screen, counters, gmd_field(counters, "kernels"), MEASURED_KERNELS_SHOWN);
    draw_ooms(screen, answer);
    draw_leakers(screen, answer, options);
    draw_allocator_remarks(screen, gmd_field(answer, "processes"));
    gmd_draw_checks(screen, gmd_field(answer, "checks"));
    draw_capture(screen, answer);
}
