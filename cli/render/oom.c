#include "cli/render/oom.h"

#include <stdlib.h>

#include "cli/render/allocator.h"
#include "cli/render/breakdown.h"
#include "cli/render/groups.h"
#include "cli/render/leak_verdict.h"
#include "cli/render/oom_text.h"
#include "cli/render/process.h"
#include "cli/render/roles.h"

#define INDENT ((size_t)2)
#define LARGEST_SHOWN 3U
#define BAR_WIDTH 16U
#define SAME_MOMENT_SECONDS 0.1

static struct gmd_label gpu_of(json_object *oom)
{
    const char *uuid = gmd_field_text(oom, "gpu", NULL);
    return uuid ? gmd_label_gpu(gmd_field_int(oom, "gpu_index"), uuid) : gmd_label("host");
}

static void draw_section(struct gmd_screen *screen, const char *title)
{
    gmd_screen_newline(screen);
    gmd_screen_say(screen, GMD_PLAIN, INDENT, "%s", title);
}

static void draw_heading(struct gmd_screen *screen, json_object *oom)
{
    bool is_fatal = gmd_field_is(oom, "outcome", "fatal");
    bool is_on_gpu = gmd_field(oom, "gpu") != NULL;
    struct gmd_label wanted = gmd_field(oom, "requested_bytes")
                                  ? gmd_label_size_of(oom, "requested_bytes")
                                  : gmd_label("memory for a CUDA context");
    const char *outcome = "It is too early to tell whether it recovers.";
    if (is_fatal)
        outcome = "It did not recover.";
    else if (gmd_field_is(oom, "outcome", "recovered"))
        outcome = "It recovered.";

    gmd_screen_say(screen, is_fatal ? GMD_BAD : GMD_WARNING, 0,
                   "Out of memory: %s could not get %s on %s%s", gmd_process_title(oom).text,
                   wanted.text, is_on_gpu ? "GPU " : "the ", gpu_of(oom).text);

    struct gmd_label repeats = {""};
    char *refusal = gmd_oom_refusal(oom);
    double span = gmd_field_real(oom, "last_time") - gmd_field_real(oom, "time");
    if (gmd_field_int(oom, "count") > 1)
        repeats = gmd_label(", %s times%s%s", gmd_label_count(gmd_field_int(oom, "count")).text,
                            span > 0 ? " in " : "", span > 0 ? gmd_label_seconds(span).text : "");
    gmd_screen_say(screen, GMD_PLAIN, INDENT, "At %s%s. %s%s%s",
                   gmd_label_time(gmd_field_real(oom, "time")).text, repeats.text,
                   refusal ? refusal : "", refusal ? " " : "", outcome);
    free(refusal);
}

static void draw_holders(struct gmd_screen *screen, json_object *oom)
{
    static const struct gmd_column columns[] = {
        {"PID", .right = true},
        {"USER", .expendable = 1, .fit = gmd_fit_text, .min_width = 8},
        {"DRIVER", .right = true},
        {"", .sparse = true, .expendable = 2},
        {"COMMAND", .fit = gmd_fit_text, .min_width = 12},
        {"", .sparse = true},
    };
    struct gmd_table table = GMD_TABLE_INIT(columns);
    table.indent = 2 * INDENT;

    GMD_EACH (holder, gmd_field(oom, "holders")) {
        int64_t bytes = gmd_field_int(holder, "bytes");
        bool is_self = gmd_field_int(holder, "pid") == gmd_field_int(oom, "pid");
        bool is_untraced = gmd_field(holder, "traced") && !gmd_field_true(holder, "traced");
        const char *remark = is_untraced ? "untraced" : "";

        gmd_table_add(&table, GMD_PLAIN, gmd_label_id(gmd_field_int(holder, "pid")).text);
        gmd_table_add(
            &table, GMD_PLAIN,
            gmd_label_user(gmd_field_int(holder, "uid"), gmd_field_text(oom, "host", NULL)).text);
        gmd_table_add(&table, GMD_PLAIN, gmd_label_size(bytes).text);
        gmd_table_add(
            &table, GMD_ACCENT,
            gmd_label_bar(screen, bytes, gmd_field_int(oom, "total_bytes"), BAR_WIDTH).text);
        gmd_table_add(&table, GMD_PLAIN, gmd_process_name(holder, "-"));
        gmd_table_add(&table, GMD_DIM, is_self ? "<- failed" : remark);
    }
    gmd_table_finish(&table, screen);
}

/* The job waits for the reading, unless the daemon was stopped, away or slow. */
static void draw_staleness(struct gmd_screen *screen, json_object *oom)
{
    double read = gmd_field_real(oom, "holders_time");
    double early = gmd_field_real(oom, "time") - read;
    double late = read - gmd_field_real(oom, "last_time");

    if (early > SAME_MOMENT_SECONDS || late > SAME_MOMENT_SECONDS)
        gmd_screen_say(screen, GMD_WARNING, INDENT,
                       "The free memory and the holders were read %s %s the failure, and may "
                       "have been different then.",
                       gmd_label_seconds(late > 0 ? late : early).text,
                       late > 0 ? "after" : "before");
}

static void draw_largest(struct gmd_screen *screen, json_object *oom, const char *field,
                         const char *title, bool all_frames)
{
    struct gmd_group_view view = {
        .figures = gmd_group_amount,
        .top = SIZE_MAX,
        .indent = 2 * INDENT,
        .all_frames = all_frames,
    };

    if (gmd_length(gmd_field(oom, field)) == 0)
        return;
    draw_section(screen, title);

    /* The list has only the largest few, so its tail is not all the rest. */
    json_object *shown = gmd_list_new();
    GMD_EACH (group, gmd_field(oom, field))
        if (all_frames || group_index < LARGEST_SHOWN)
            gmd_append(shown, json_object_get(group));
    gmd_draw_groups(screen, shown, oom, &view);
    json_object_put(shown);
}

static void draw_growth(struct gmd_screen *screen, json_object *oom)
{
    static const struct gmd_column columns[] = {
        {"", .right = true},
        {"", .fit = gmd_fit_text, .min_width = 16},
        {"", .sparse = true},
    };
    struct gmd_table table = GMD_TABLE_INIT(columns);
    table.indent = 2 * INDENT;

    gmd_screen_newline(screen);
    gmd_screen_say(screen, GMD_BOLD, INDENT, "%s",
                   gmd_growth_sentence(gmd_field(oom, "growth")).text);
    GMD_EACH (group, gmd_field(oom, "growing")) {
        if (group_index >= LARGEST_SHOWN)
            break;
        gmd_table_add(&table, GMD_PLAIN,
                      gmd_label_rate(gmd_field_int(group, "bytes_per_second")).text);
        char *place = gmd_oom_growing_place(group);
        gmd_table_add(&table, GMD_ACCENT, place);
        free(place);
        gmd_table_add(&table, GMD_DIM,
                      gmd_field_true(group, "caching_allocator") ? "a cache's segments"
                      : gmd_field_true(group, "share")           ? "only a sample of its tensors"
                                                                 : "");
    }
    gmd_table_finish(&table, screen);
}

static void draw_advice(struct gmd_screen *screen, json_object *oom)
{
    GMD_EACH (advice, gmd_field(oom, "advice")) {
        char *text = gmd_oom_advice(oom, advice);
        if (advice_index == 0)
            draw_section(screen, "What would help:");
        gmd_screen_say(screen, GMD_BOLD, 2 * INDENT, "%zu. %s", advice_index + 1, text);
        free(text);
    }
}

static void draw_explanation(struct gmd_screen *screen, json_object *oom, bool all_frames)
{
    char *verdict = gmd_oom_verdict(oom);

    if (verdict)
        gmd_screen_say(screen, gmd_allocator_figures(oom) ? GMD_BOLD : GMD_DIM, INDENT, "%s",
                       verdict);
    free(verdict);
    if (gmd_roles_are_told(gmd_field(oom, "roles"))) {
        draw_section(screen, "What its tensors were for:");
        gmd_draw_roles(screen, gmd_field(oom, "roles"), 2 * INDENT);
    }
    draw_largest(screen, oom, "largest_tensors", "The lines that held most:", all_frames);
    if (gmd_field(oom, "growth"))
        draw_growth(screen, oom);
    draw_advice(screen, oom);
}

static void draw_drivers_view(struct gmd_screen *screen, json_object *oom, bool all_frames)
{
    if (gmd_length(gmd_field(oom, "holders")) > 0) {
        draw_section(screen, "Who held the GPU:");
        draw_holders(screen, oom);
    } else if (gmd_field(oom, "gpu")) {
        draw_section(screen, "Who held the GPU is unknown: NVML gave no figures.");
    }
    if (gmd_field(oom, "breakdown_bytes")) {
        draw_section(screen, "What this process held:");
        gmd_draw_breakdown(screen, oom, 2 * INDENT);
    }
    draw_largest(screen, oom, "largest", "Its largest stacks:", all_frames);
}

void gmd_draw_oom(struct gmd_screen *screen, json_object *oom, enum gmd_oom_detail detail)
{
    json_object *figures = gmd_allocator_figures(oom);
    bool all_frames = detail == GMD_OOM_ALL_FRAMES;
    bool is_inside = gmd_field(figures, "verdict") &&
                     !gmd_field_is(figures, "verdict", "outside") &&
                     !gmd_field_is(figures, "verdict", "neighbour");

    draw_heading(screen, oom);
    if (gmd_field(oom, "holders_time"))
        draw_staleness(screen, oom);
    draw_explanation(screen, oom, all_frames);
    if (gmd_length(gmd_field(oom, "frames")) > 0) {
        draw_section(screen, "The request came from:");
        gmd_draw_frames(screen, gmd_field(oom, "frames"), 2 * INDENT, all_frames);
    }
    if (figures) {
        draw_section(screen, gmd_label("When %s gave up on %s:", gmd_framework_of(oom)->name,
                                       gmd_label_size_of(figures, "requested_bytes").text)
                                 .text);
        gmd_draw_allocator_shares(screen, oom, 2 * INDENT);
    }
    if (detail != GMD_OOM_BRIEF || !is_inside)
        draw_drivers_view(screen, oom, all_frames);
    gmd_screen_print_notes(screen);
}

void gmd_draw_oom_table(struct gmd_screen *screen, json_object *ooms, size_t first)
{
    static const struct gmd_column columns[] = {
        {"TIME", .expendable = 1},
        {"PID", .right = true},
        {"RANK", .right = true, .sparse = true},
        {"GPU", .right = true},
        {"REQUEST", .right = true},
        {"COUNT", .right = true, .expendable = 2},
        {"CAUSE", .sparse = true},
        {.title = "OUTCOME"},
        {"COMMAND", .fit = gmd_fit_text, .min_width = 10},
    };
    struct gmd_table table = GMD_TABLE_INIT(columns);

    for (size_t i = first; i < gmd_length(ooms); i++) {
        json_object *oom = gmd_item(ooms, i);
        gmd_table_add(&table, GMD_PLAIN, gmd_label_time(gmd_field_real(oom, "time")).text);
        gmd_table_add(&table, GMD_PLAIN, gmd_label_id(gmd_field_int(oom, "pid")).text);
        gmd_table_add(&table, GMD_PLAIN, gmd_label_id(gmd_field_int(oom, "rank")).text);
        gmd_table_add(&table, GMD_PLAIN, gpu_of(oom).text);
        gmd_table_add(&table, GMD_PLAIN, gmd_label_size_of(oom, "requested_bytes").text);
        gmd_table_add(&table, GMD_PLAIN, gmd_label_count(gmd_field_int(oom, "count")).text);
        gmd_table_add(&table, GMD_PLAIN,
                      gmd_field_text(gmd_allocator_figures(oom), "verdict",
                                     gmd_field_is(oom, "cause", "limit") ? "limit" : ""));
        gmd_table_add(&table, gmd_field_is(oom, "outcome", "fatal") ? GMD_BAD : GMD_PLAIN,
                      gmd_field_text(oom, "outcome", "-"));
        gmd_table_add(&table, GMD_PLAIN, gmd_process_name(oom, "-"));
    }
    gmd_table_finish(&table, screen);
}
