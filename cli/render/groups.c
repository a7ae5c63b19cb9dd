#include "cli/render/groups.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "cli/render/table.h"
#include "common/common.h"
#include "proto/role.h"

#define DEFAULT_FRAMES 8U

static void add_place(struct gmd_table *table, json_object *frame)
{
    const char *file = gmd_field_text(frame, "file", NULL);
    const char *library = basename(gmd_field_text(frame, "library", "?"));
    int64_t line = gmd_field_int(frame, "line");
    int64_t offset = gmd_field_int(frame, "offset");

    if (file && line > 0)
        gmd_table_addf(table, GMD_ACCENT, "%s:%" PRId64, file, line);
    else if (file)
        gmd_table_add(table, GMD_ACCENT, file);
    else if (offset != GMD_UNKNOWN)
        gmd_table_addf(table, GMD_DIM, "%s+0x%" PRIx64, library, (uint64_t)offset);
    else
        gmd_table_add(table, GMD_DIM, library);
}

void gmd_draw_frames(struct gmd_screen *screen, json_object *frames, size_t indent, bool all_frames)
{
    static const struct gmd_column columns[] = {
        {"", .fit = gmd_fit_symbol, .min_width = 16},
        {"", .fit = gmd_fit_path, .min_width = 16},
    };
    struct gmd_table table = GMD_TABLE_INIT(columns);
    table.indent = indent;

    size_t n_frames = gmd_length(frames);
    size_t n_shown = all_frames || n_frames <= DEFAULT_FRAMES + 1 ? n_frames : DEFAULT_FRAMES;
    for (size_t i = 0; i < n_shown; i++) {
        char *function = gmd_printable(gmd_field_text(gmd_item(frames, i), "function", "?"));
        /* In a file too: one long template would push every other frame's place out of sight. */
        if (!all_frames)
            gmd_fit_symbol(function, 72);
        gmd_table_add(&table, GMD_PLAIN, function);
        add_place(&table, gmd_item(frames, i));
        free(function);
    }
    gmd_table_finish(&table, screen);
    if (n_shown < n_frames)
        gmd_screen_say(screen, GMD_DIM, indent, "... %zu more frames", n_frames - n_shown);
}

struct gmd_label gmd_group_amount(json_object *group, json_object *answer)
{
    int64_t count = gmd_field_int(group, "count");
    struct gmd_label size = gmd_label_size_of(group, "bytes");
    if (count == GMD_UNKNOWN)
        return size;
    if (gmd_field_true(group, "tensors"))
        return gmd_label("%s in %s", size.text, gmd_label_plural(count, "tensor", "tensors").text);
    GMD_EACH_FRAMEWORK (framework)
        if (gmd_field_is(answer, "space", framework->key))
            return size;
    return gmd_label("%s in %s", size.text,
                     gmd_field_true(group, "caching_allocator")
                         ? gmd_label_plural(count, "segment", "segments").text
                         : gmd_label_plural(count, "allocation", "allocations").text);
}

static struct gmd_label tensor_hint(json_object *group, json_object *answer)
{
    GMD_EACH_FRAMEWORK (framework) {
        const char *state = gmd_field_text(gmd_field(answer, framework->key), "state",
                                           gmd_field_text(answer, framework->state_field, "off"));
        if (!gmd_field_is(group, "library", framework->library) || strcmp(state, "left_alone") == 0)
            continue;
        if (framework->is_pool ? gmd_field_true(gmd_field(answer, framework->key), "exact") ||
                                     gmd_length(gmd_field(answer, "largest_tensors")) > 0
                               : strcmp(state, "on") == 0)
            return gmd_label(" 'stacks --space tensor' names those.");
        return gmd_label(" After 'gpumemctl run --%s', --space tensor names those.",
                         framework->key);
    }
    return (struct gmd_label){""};
}

/* A step of the backward pass, whose name reads better than its one frame. */
static bool is_operation(json_object *group)
{
    json_object *frames = gmd_field(group, "frames");

    return gmd_field_true(group, "tensors") && gmd_length(frames) == 1 &&
           strstr(gmd_field_text(group, "name", ""), GMD_BACKWARD_PASS);
}

static void draw_group(struct gmd_screen *screen, json_object *group, json_object *answer,
                       const struct gmd_group_view *view)
{
    const char *name = gmd_field_text(group, "name", "?");
    const char *library = gmd_field_text(group, "library", NULL);
    json_object *frames = gmd_field(group, "frames");
    struct gmd_label note = {""};

    if (gmd_field_true(group, "caching_allocator"))
        note = gmd_label("[%zu]", gmd_screen_note(screen,
                                                  "These are a caching allocator's segments, not "
                                                  "tensors: this line grew the cache. What the "
                                                  "segments hold now may come from other lines.%s",
                                                  tensor_hint(group, answer).text));

    if (gmd_field_true(group, "share"))
        note = gmd_label(
            "[%zu]",
            gmd_screen_note(
                screen,
                "Only a sample of this line's tensors, so it may hold and gain far more. The rest "
                "are in " GMD_SMALL_TENSORS_NAME
                ". 'gpumemctl run --%s' gives every tensor its line.",
                gmd_framework_of(answer)->key));

    bool has_frames = gmd_length(frames) > 0;
    /* A tensor's first frame says as much. */
    if (has_frames && gmd_field_true(group, "tensors"))
        library = NULL;
    gmd_screen_say(screen, GMD_BOLD, view->indent, "%s%s%s%s", view->figures(group, answer).text,
                   library ? ", by " : "", library ? library : "", note.text);
    if (has_frames && (view->all_frames || !is_operation(group)))
        gmd_draw_frames(screen, frames, view->indent + 4, view->all_frames);
    else if (!library || strcmp(library, name) != 0)
        gmd_screen_say(screen, GMD_DIM, view->indent + 4, "%s", name);
    if (has_frames && view->all_frames && gmd_field_true(group, "truncated"))
        gmd_screen_say(screen, GMD_DIM, view->indent + 4, "... more frames were not recorded");
}

size_t gmd_count_with_omitted(json_object *answer, json_object *list)
{
    return gmd_length(list) + (size_t)GMD_MAX(gmd_field_int(answer, "n_omitted"), 0);
}

size_t gmd_groups_wanted(const struct gmd_options *options, size_t default_top)
{
    return gmd_options_top(options, GMD_GIVEN(options, JSON) ? SIZE_MAX : default_top);
}

void gmd_draw_groups(struct gmd_screen *screen, json_object *groups, json_object *answer,
                     const struct gmd_group_view *view)
{
    size_t n_groups = gmd_count_with_omitted(answer, groups);
    size_t n_shown = GMD_MIN(gmd_length(groups), view->top);

    for (size_t i = 0; i < n_shown; i++) {
        if (view->indent == 0 &&
            (i == 0 || gmd_length(gmd_field(gmd_item(groups, i - 1), "frames")) > 0))
            gmd_screen_newline(screen);
        draw_group(screen, gmd_item(groups, i), answer, view);
    }
    if (n_shown == n_groups)
        return;

    int64_t rest_bytes = n_groups > gmd_length(groups) ? gmd_field_int(answer, "omitted_bytes") : 0;
    for (size_t i = n_shown; i < gmd_length(groups); i++)
        rest_bytes = gmd_add(rest_bytes, gmd_field_int(gmd_item(groups, i), "bytes"));
    if (view->indent == 0)
        gmd_screen_newline(screen);
    gmd_screen_say(screen, GMD_DIM, view->indent, "... and %s in %zu more%s",
                   gmd_label_size(rest_bytes).text, n_groups - n_shown,
                   view->indent == 0 && !screen->is_live ? " (--top all shows them)" : "");
}

struct gmd_label gmd_stacks_title(json_object *answer)
{
    struct gmd_label time = gmd_label_time(gmd_field_real(answer, "time"));
    struct gmd_label when = gmd_label("at %s", time.text);
    if (gmd_field_is(answer, "at", "peak"))
        when =
            gmd_label("at the peak%s%s", time.text[1] ? ", " : "", time.text[1] ? time.text : "");
    else if (gmd_field_is(answer, "at", "exit"))
        when = gmd_label("at exit");

    return gmd_label(
        "%s: %s of %s memory %s", gmd_label_subject(answer).text,
        gmd_label_size_marked(gmd_field_int(answer, "bytes"), gmd_field_true(answer, "complete"))
            .text,
        gmd_field_text(answer, "space", "device"), when.text);
}

void gmd_draw_doubts(struct gmd_screen *screen, json_object *answer)
{
    if (!gmd_field_true(answer, "complete"))
        gmd_screen_say(screen, GMD_WARNING, 0, "These figures are incomplete: %s",
                       gmd_field_text(answer, "incomplete_reason", "'gpumemctl show' says why"));
    if (gmd_field(answer, "lost_detail"))
        gmd_screen_say(screen, GMD_WARNING, 0, "%s.", gmd_field_text(answer, "lost_detail", "-"));
    if (!gmd_field(answer, "exact_time") || gmd_field_true(answer, "exact_time"))
        return;
    if (gmd_field_true(answer, "sampled")) {
        gmd_screen_say(screen, GMD_WARNING, 0, "%s is looked into at intervals, and this is %s.",
                       gmd_framework_of(answer)->name,
                       gmd_field_is(answer, "at", "peak")
                           ? "the most that a look found. 'gpumemctl show' has the true peak"
                           : "the last look before the moment asked for");
        return;
    }
    gmd_screen_say(screen, GMD_WARNING, 0, "%s",
                   gmd_field_true(answer, "adds_peaks")
                       ? "This adds up each GPU's own peak, and those came at different moments. "
                         "--gpu picks one."
                       : "The history is thinned, has a gap or has ended there, so this is the "
                         "nearest moment that is known.");
}
