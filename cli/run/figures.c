#include "cli/run/figures.h"

#include "cli/render/allocator.h"
#include "cli/render/kernels.h"
#include "cli/render/process.h"
#include "cli/render/roles.h"
#include "common/common.h"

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

void gmd_draw_tensor_peak(struct gmd_screen *screen, json_object *processes, bool with_roles)
{
    struct highest highest = find_highest(processes, tensor_peak);
    json_object *roles = gmd_field(gmd_allocator_figures(highest.gpu), "peak_roles");
    struct gmd_label place = {""};
    bool shows_roles = with_roles && gmd_roles_are_told(roles);

    if (tensor_peak(highest.gpu) <= 0)
        return;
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

void gmd_draw_run_figures(struct gmd_screen *screen, json_object *summary)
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
