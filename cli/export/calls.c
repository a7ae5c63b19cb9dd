#include "cli/export/calls.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "cli/base/group_rows.h"
#include "common/common.h"
#include "common/map.h"

struct reading {
    struct gmd_call_paths *paths;
    struct gmd_map numbers; /* Of uint32_t: a frame's index plus 1, by hash. */
    uint32_t *calls;        /* The index of each of the answer's frames. */
    uint32_t *next;         /* Where the next path's indexes go. */
};

static uint32_t add_frame(struct reading *reading, const char *function, const char *file,
                          int64_t line)
{
    struct gmd_call_paths *paths = reading->paths;
    uint64_t hash = gmd_hash(&line, sizeof(line), gmd_hash(file, strlen(file), 0));
    uint32_t *number =
        gmd_must(gmd_map_put(&reading->numbers, gmd_hash(function, strlen(function), hash)));
    if (*number)
        return *number - 1;

    if (gmd_array_reserve(&paths->frames, &paths->frames_capacity, paths->n_frames + 1,
                          sizeof(*paths->frames)) < 0)
        gmd_must(NULL);
    struct gmd_path_frame *frame = &paths->frames[paths->n_frames++];
    frame->function = gmd_printable(*function ? function : "(unnamed)");
    frame->file = gmd_printable(file);
    frame->line = line;
    frame->text =
        line ? gmd_sprintf("%s (%s:%" PRId64 ")", frame->function, basename(frame->file), line)
             : gmd_sprintf("%s", frame->function);
    *number = (uint32_t)paths->n_frames;
    return *number - 1;
}

static uint32_t add_call(struct reading *reading, json_object *frame)
{
    const char *library = gmd_field_text(frame, "library", "");
    const char *file = gmd_field_text(frame, "file", "");
    char *place = gmd_sprintf("%s%s0x%" PRIx64, library, *library ? "+" : "",
                              json_object_get_uint64(gmd_field(frame, "offset")));

    uint32_t index = add_frame(reading, gmd_field_text(frame, "function", place), file,
                               *file ? GMD_MAX(gmd_field_int(frame, "line"), 0) : 0);
    free(place);
    return index;
}

static void add_place(struct reading *reading, json_object *group)
{
    json_object *regions = gmd_field(group, "region");

    if (gmd_field(group, "label"))
        *reading->next++ = add_frame(reading, gmd_field_text(group, "label", ""), "", 0);
    else if (gmd_length(regions) == 0)
        *reading->next++ = add_frame(reading, gmd_field_text(group, "name", ""), "", 0);
    for (size_t i = gmd_length(regions); i-- > 0;) {
        const char *name = json_object_get_string(gmd_item(regions, i));
        *reading->next++ = add_frame(reading, name ? name : "", "", 0);
    }
}

static void add_path(struct reading *reading, const struct gmd_group_row *row)
{
    struct gmd_call_path path = {.frames = reading->next, .bytes = row->bytes, .count = row->count};

    for (size_t i = 0; i < row->n_frames; i++)
        *reading->next++ = reading->calls[row->frames[i]];
    if (row->n_frames == 0)
        add_place(reading, row->fields);
    path.n_frames = (size_t)(reading->next - path.frames);
    reading->paths->items[reading->paths->n_items++] = path;
}

int gmd_call_paths_init(struct gmd_call_paths *paths, json_object *answer, struct gmd_error *error)
{
    struct gmd_group_rows rows;
    int r = gmd_group_rows_take(&rows, answer, error);
    if (r < 0)
        return r;

    size_t most = 1;
    for (size_t i = 0; i < rows.n_items; i++)
        most += rows.items[i].n_frames + gmd_length(gmd_field(rows.items[i].fields, "region")) + 1;
    *paths =
        (struct gmd_call_paths){.items = gmd_must(calloc(rows.n_items + 1, sizeof(*paths->items))),
                                .indexes = gmd_must(calloc(most, sizeof(*paths->indexes)))};
    struct reading reading = {
        .paths = paths,
        .numbers = GMD_MAP_INIT(uint32_t),
        .calls = gmd_must(calloc(gmd_length(rows.frames) + 1, sizeof(*reading.calls))),
        .next = paths->indexes};

    GMD_EACH (frame, rows.frames)
        reading.calls[frame_index] = add_call(&reading, frame);
    for (size_t i = 0; i < rows.n_items; i++)
        if (rows.items[i].bytes > 0)
            add_path(&reading, &rows.items[i]);
    free(reading.calls);
    gmd_map_deinit(&reading.numbers);
    gmd_group_rows_deinit(&rows);
    return 0;
}

void gmd_call_paths_deinit(struct gmd_call_paths *paths)
{
    for (size_t i = 0; i < paths->n_frames; i++) {
        free(paths->frames[i].function);
        free(paths->frames[i].file);
        free(paths->frames[i].text);
    }
    free(paths->frames);
    free(paths->indexes);
    free(paths->items);
}

void gmd_export_warn_if_incomplete(json_object *answer)
{
    if (gmd_field(answer, "history_warning"))
        gmd_say("warning: %s", gmd_field_text(answer, "history_warning", ""));
    if (!gmd_field_true(answer, "complete"))
        gmd_say("warning: the figures are incomplete: %s",
                gmd_field_text(answer, "incomplete_reason", "'gpumemctl show' says why"));
    if (gmd_field(answer, "lost_detail"))
        gmd_say("warning: %s", gmd_field_text(answer, "lost_detail", "-"));
}

int gmd_export_ask_stacks(struct gmd_answer_source *source, const struct gmd_options *options,
                          json_object **out, struct gmd_call_paths *paths, struct gmd_error *error)
{
    Gmd__Query query = gmd_query_from_options(GMD__TOPIC__TOPIC_STACKS, options);
    query.together = gmd_options_name_whole_job(options);
    if (!GMD_GIVEN(options, AT))
        query.at = GMD__MOMENT__MOMENT_PEAK;
    int r = gmd_ask_packed(source, &query, out, error);
    if (r < 0)
        return r;
    r = gmd_call_paths_init(paths, *out, error);
    if (r < 0) {
        json_object_put(*out);
        return r;
    }

    gmd_export_warn_if_incomplete(*out);
    if (gmd_field_true(*out, "sampled") && !gmd_field_true(*out, "exact_time"))
        gmd_say("warning: %s is looked into at intervals, so this is the nearest look",
                gmd_framework_of(*out)->name);
    else if (!gmd_field_true(*out, "exact_time"))
        gmd_say("warning: %s",
                query.at == GMD__MOMENT__MOMENT_PEAK && !gmd_field(*out, "n_processes")
                    ? "this adds up each GPU's own peak, and those came at different moments; "
                      "--gpu picks one"
                    : "that moment is not known, so this is the nearest one that is");
    if (gmd_field_int(*out, "bytes") == 0)
        gmd_say("warning: nothing was allocated at that moment");
    return 0;
}
