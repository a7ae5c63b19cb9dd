#include "cli/export/calls.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static void add_frame(struct gmd_call_path *path, const char *function, const char *file,
                      int64_t line)
{
    struct gmd_path_frame *frame = &path->frames[path->n_frames++];

    frame->function = gmd_printable(*function ? function : "(unnamed)");
    frame->file = gmd_printable(file);
    frame->line = *file && line > 0 ? line : 0;
    frame->text = frame->line ? gmd_sprintf("%s (%s:%" PRId64 ")", frame->function,
                                            basename(frame->file), frame->line)
                              : gmd_sprintf("%s", frame->function);
}

static void add_call(struct gmd_call_path *path, json_object *frame)
{
    const char *library = gmd_field_text(frame, "library", "");
    char *place = gmd_sprintf("%s%s0x%" PRIx64, library, *library ? "+" : "",
                              json_object_get_uint64(gmd_field(frame, "offset")));

    add_frame(path, gmd_field_text(frame, "function", place), gmd_field_text(frame, "file", ""),
              gmd_field_int(frame, "line"));
    free(place);
}

static void read_path(struct gmd_call_path *path, json_object *group)
{
    json_object *frames = gmd_field(group, "frames");
    json_object *regions = gmd_field(group, "region");
    size_t most = gmd_length(frames) + gmd_length(regions) + 1;

    *path = (struct gmd_call_path){.frames = gmd_must(calloc(most, sizeof(*path->frames))),
                                   .bytes = gmd_field_int(group, "bytes"),
                                   .count = gmd_field_int(group, "count")};
    GMD_EACH (frame, frames)
        add_call(path, frame);
    if (gmd_length(frames) == 0 && gmd_field(group, "label"))
        add_frame(path, gmd_field_text(group, "label", ""), "", 0);
    for (size_t i = gmd_length(regions); gmd_length(frames) == 0 && i-- > 0;) {
        const char *name = json_object_get_string(gmd_item(regions, i));
        add_frame(path, name ? name : "", "", 0);
    }
    if (path->n_frames == 0)
        add_frame(path, gmd_field_text(group, "name", ""), "", 0);
}

void gmd_call_paths_init(struct gmd_call_paths *paths, json_object *answer)
{
    json_object *groups = gmd_field(answer, "groups");

    *paths = (struct gmd_call_paths){
        .items = gmd_must(calloc(gmd_length(groups) + 1, sizeof(*paths->items)))};
    GMD_EACH (group, groups)
        if (gmd_field_int(group, "bytes") > 0)
            read_path(&paths->items[paths->n_items++], group);
}

void gmd_call_paths_deinit(struct gmd_call_paths *paths)
{
    for (size_t i = 0; i < paths->n_items; i++) {
        struct gmd_call_path *path = &paths->items[i];
        for (size_t j = 0; j < path->n_frames; j++) {
            free(path->frames[j].function);
            free(path->frames[j].file);
            free(path->frames[j].text);
        }
        free(path->frames);
    }
    free(paths->items);
}

void gmd_export_warn_if_incomplete(json_object *answer)
{
    if (!gmd_field_true(answer, "complete"))
        gmd_say("warning: the figures are incomplete: %s",
                gmd_field_text(answer, "incomplete_reason", "'gpumemctl show' says why"));
}

int gmd_export_ask_stacks(struct gmd_answer_source *source, const struct gmd_options *options,
                          json_object **out, struct gmd_error *error)
{
    Gmd__Query query = gmd_query_from_options(GMD__TOPIC__TOPIC_STACKS, options);
    if (!GMD_GIVEN(options, AT))
        query.at = GMD__MOMENT__MOMENT_PEAK;
    int r = gmd_ask(source, &query, out, error);
    if (r < 0)
        return r;

    gmd_export_warn_if_incomplete(*out);
    if (gmd_field_true(*out, "sampled") && !gmd_field_true(*out, "exact_time"))
        gmd_say("warning: %s is looked into at intervals, so this is the nearest look",
                gmd_framework_of(*out)->name);
    else if (!gmd_field_true(*out, "exact_time"))
        gmd_say("warning: %s",
                query.at == GMD__MOMENT__MOMENT_PEAK
                    ? "this adds up each GPU's own peak, and those came at different moments; "
                      "--gpu picks one"
                    : "that moment is not known, so this is the nearest one that is");
    if (gmd_field_int(*out, "bytes") == 0)
        gmd_say("warning: nothing was allocated at that moment");
    return 0;
}
