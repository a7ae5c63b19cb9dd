#include "cli/run/summary.h"

#include <stdlib.h>
#include <string.h>

#include "cli/render/allocator.h"
#include "cli/render/counters.h"
#include "cli/render/kernels.h"
#include "cli/render/leaks.h"
#include "cli/render/oom.h"
#include "cli/render/process.h"
#include "cli/render/roles.h"
#include "cli/run/checks.h"
#include "cli/run/unseen.h"
#include "common/common.h"

#define LEAKERS_SHOWN 4U
#define UNSEEN_SHOWN 4U
#define MEASURED_KERNELS_SHOWN 20U

static const struct gmd_column columns[] = {
    {"RANK", .right = true, .sparse = true},
    {"PID", .right = true},
    {"COMMAND", .expendable = 1, .fit = gmd_fit_text, .min_width = 12},
    {"GPU", .right = true},
    {"PEAK", .right = true},
    {"FOOTPRINT", .right = true},
    {"TENSOR PEAK", .right = true, .sparse = true, .expendable = 2},
    {"AT EXIT", .right = true, .expendable = 4},
    {"MANAGED PEAK", .right = true, .sparse = true, .expendable = 6},
    {"PINNED PEAK", .right = true, .sparse = true, .expendable = 8},
    {"HOST VIEWS PEAK", .right = true, .sparse = true, .expendable = 9},
    {"LAUNCHES", .right = true, .sparse = true, .expendable = 5},
    {"GPU TIME", .right = true, .sparse = true, .expendable = 7},
    {"ENDED", .expendable = 2},
    {"TOP KERNEL", .sparse = true, .expendable = 3, .fit = gmd_fit_symbol, .min_width = 16},
    {"NOTES", .sparse = true, .fit = gmd_fit_text, .min_width = 18},
};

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

static struct gmd_label label_gpu_time(struct gmd_screen *screen, json_object *process)
{
    int64_t kernel_ns = gmd_field_int(process, "kernel_ns");
    struct gmd_label time = gmd_label_work_ns(process, kernel_ns > 0 ? kernel_ns : GMD_UNKNOWN);

    if (kernel_ns <= 0 || !gmd_field_true(process, "estimated"))
        return time;
    size_t note = gmd_screen_note(screen, "Times with ~ are estimates from a few timed launches.%s",
                                  gmd_field_int(process, "n_bad_times") > 0
                                      ? " Times and shares leave out kernels that were never timed."
                                      : "");
    return gmd_label("%s[%zu]", time.text, note);
}

static void add_work(struct gmd_table *table, struct gmd_screen *screen, json_object *process,
                     bool has_peers)
{
    int64_t n_launches = gmd_field_int(process, "n_launches");
    json_object *top = gmd_item(gmd_field(process, "kernels"), 0);
    struct gmd_label launches = gmd_label_count(n_launches);

    if (n_launches >= 0 && !gmd_field_true(process, "kernels_complete"))
        launches = gmd_label("~%s[%zu]", launches.text,
                             gmd_screen_note(screen, "Some GPU work went unrecorded; "
                                                     "'gpumemctl kernels PID' says why."));
    gmd_table_add(table, GMD_PLAIN, launches.text);
    gmd_table_add(table, GMD_PLAIN, label_gpu_time(screen, process).text);
    gmd_table_add(table, gmd_field_int(process, "exit_status") == 0 ? GMD_PLAIN : GMD_WARNING,
                  gmd_process_state(process).text);
    gmd_table_add(table, GMD_PLAIN, has_peers ? gmd_field_text(top, "name", "-") : "");
}

/* The row's notes already say why the figures of an untraced or incomplete process are marked. */
static struct gmd_label label_footprint(struct gmd_screen *screen, json_object *process,
                                        json_object *gpu)
{
    const char *reason = gmd_field_text(gpu, "footprint_inexact_reason", NULL);
    struct gmd_label size = gmd_process_footprint(gpu);

    if (!reason || !gmd_field_true(process, "complete"))
        return size;
    return gmd_label("%s[%zu]", size.text,
                     gmd_screen_note(screen, "The footprint is inexact: %s.", reason));
}

static void add_rows(struct gmd_table *table, struct gmd_screen *screen, json_object *process,
                     bool has_peers)
{
    json_object *gpus = gmd_field(process, "gpus");

    for (size_t i = 0; i == 0 || i < gmd_length(gpus); i++) {
        json_object *gpu = gmd_item(gpus, i);
        gmd_table_add(table, GMD_PLAIN, gmd_label_id(gmd_field_int(process, "rank")).text);
        gmd_table_add(table, GMD_PLAIN, gmd_process_pid(process).text);
        gmd_table_add(table, GMD_PLAIN, gmd_process_name(process, "-"));
        gmd_table_add(table, GMD_PLAIN, gmd_process_gpu(gpu).text);
        gmd_table_add(table, GMD_BOLD, gmd_process_size(process, gpu, "peak_allocated_bytes").text);
        gmd_table_add(table, GMD_BOLD, label_footprint(screen, process, gpu).text);
        gmd_table_add(table, GMD_PLAIN, gmd_allocator_size(process, gpu, "peak_tensor_bytes").text);
        gmd_table_add(table, GMD_PLAIN, gmd_process_size(process, gpu, "allocated_bytes").text);
        gmd_table_add(table, GMD_PLAIN, gmd_process_size(process, gpu, "peak_managed_bytes").text);
        /* The rest is the process's as a whole, so it stands in its first row. */
        if (i == 0) {
            gmd_table_add(table, GMD_PLAIN,
                          gmd_process_size(process, process, "peak_pinned_bytes").text);
            gmd_table_add(table, GMD_PLAIN,
                          gmd_process_size(process, process, "peak_host_bytes").text);
            add_work(table, screen, process, has_peers);
        }
        gmd_table_skip_to_last(table);
        gmd_process_add_flags(table, screen, process, gpu);
    }
}

static bool is_fatal(json_object *summary, json_object *oom)
{
    return gmd_field_int(summary, "exit_status") != 0 && !gmd_field_is(oom, "outcome", "recovered");
}

struct highest {
    json_object *process, *gpu; /* Both NULL if no GPU has the figure. */
};

static int64_t allocated_peak(json_object *gpu)
{
    return gmd_field_int(gpu, "peak_allocated_bytes");
}

static int64_t tensor_peak(json_object *gpu)
{
    return gmd_field_int(gmd_allocator_figures(gpu), "peak_tensor_bytes");
}

static struct highest find_highest(json_object *processes, int64_t (*figure)(json_object *gpu))
{
    struct highest highest = {0};

    GMD_EACH (process, processes)
        GMD_EACH (gpu, gmd_field(process, "gpus"))
            if (figure(gpu) > figure(highest.gpu))
                highest = (struct highest){process, gpu};
    return highest;
}

/* The report of a failure has the roles at that moment, which say more. */
static void draw_tensor_peak(struct gmd_screen *screen, json_object *summary)
{
    json_object *processes = gmd_field(summary, "processes");
    struct highest highest = find_highest(processes, tensor_peak);
    json_object *roles = gmd_field(gmd_allocator_figures(highest.gpu), "peak_roles");
    struct gmd_label place = {""};
    bool shows_roles = gmd_roles_are_told(roles);

    if (tensor_peak(highest.gpu) <= 0)
        return;
    GMD_EACH (oom, gmd_field(summary, "ooms"))
        shows_roles &= !is_fatal(summary, oom) || !gmd_field(oom, "roles");
    if (gmd_length(processes) > 1 || gmd_length(gmd_field(highest.process, "gpus")) > 1)
        place = gmd_label(" in PID %s on GPU %s, which had most",
                          gmd_process_pid(highest.process).text, gmd_process_gpu(highest.gpu).text);

    gmd_screen_newline(screen);
    gmd_screen_say(screen, GMD_BOLD, 0, "Peak footprint %s; tensors peaked at %s%s%s",
                   gmd_process_footprint(highest.gpu).text,
                   gmd_allocator_size(highest.process, highest.gpu, "peak_tensor_bytes").text,
                   place.text, shows_roles ? ":" : ".");
    if (shows_roles)
        gmd_draw_roles(screen, roles, 2);
}

/* Below the table, where it is still in sight when the rows have scrolled away. */
static void draw_highest(struct gmd_screen *screen, json_object *processes)
{
    struct highest highest = find_highest(processes, allocated_peak);

    if (highest.gpu)
        gmd_screen_say(screen, GMD_PLAIN, 0, "Highest peak of %zu processes: %s, by %s on GPU %s",
                       gmd_length(processes),
                       gmd_process_size(highest.process, highest.gpu, "peak_allocated_bytes").text,
                       gmd_process_title(highest.process).text, gmd_process_gpu(highest.gpu).text);
}

static void draw_together(struct gmd_screen *screen, json_object *job)
{
    int64_t bytes = gmd_field_int(job, "peak_allocated_bytes");
    const char *reason = gmd_field_text(job, "inexact_reason", NULL);

    if (bytes != GMD_UNKNOWN)
        gmd_screen_say(screen, GMD_PLAIN, 0, "Peak of them all at one moment: %s%s%s",
                       gmd_label_size_marked(bytes, gmd_field_true(job, "peak_exact")).text,
                       reason ? ", inexact: " : "", reason ? reason : "");
    if (gmd_field(job, "peak_footprint_bytes"))
        gmd_screen_say(screen, GMD_PLAIN, 0, "Footprint of them all at one moment: %s",
                       gmd_process_footprint(job).text);
}

/* Once for the job: its processes mostly fail for one reason. */
static void draw_cupti_problem(struct gmd_screen *screen, json_object *processes)
{
    GMD_EACH (process, processes) {
        if (gmd_field(process, "cupti_problem")) {
            gmd_draw_cupti_problem(screen, process, 0);
            return;
        }
    }
}

static void draw_processes(struct gmd_screen *screen, json_object *summary)
{
    json_object *processes = gmd_field(summary, "processes");
    struct gmd_table table = GMD_TABLE_INIT(columns);
    bool has_peers = gmd_length(processes) > 1;
    int64_t all_ns = 0;

    GMD_EACH (process, processes) {
        add_rows(&table, screen, process, has_peers);
        all_ns = gmd_add(all_ns, GMD_MAX(gmd_field_int(process, "kernel_ns"), 0));
    }
    gmd_screen_newline(screen);
    gmd_table_finish(&table, screen);
    if (has_peers) {
        draw_highest(screen, processes);
        draw_together(screen, gmd_field(summary, "job"));
    }

    if (gmd_length(gmd_field(summary, "kernels")) > 0) {
        gmd_screen_newline(screen);
        gmd_draw_kernels(screen, gmd_field(summary, "kernels"), all_ns, SIZE_MAX);
    }
    gmd_screen_print_notes(screen);
    draw_cupti_problem(screen, processes);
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
    draw_tensor_peak(screen, answer);
    if (gmd_length(gmd_field(answer, "processes")) > 0)
        draw_processes(screen, answer);
    json_object *counters = gmd_field(answer, "counters");
    gmd_draw_counters(screen, counters, gmd_field(counters, "kernels"), MEASURED_KERNELS_SHOWN);
    draw_ooms(screen, answer);
    draw_leakers(screen, answer, options);
    draw_allocator_remarks(screen, gmd_field(answer, "processes"));
    gmd_draw_checks(screen, gmd_field(answer, "checks"));
    draw_capture(screen, answer);
}
