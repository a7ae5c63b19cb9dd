/* The groups of a stacks answer as call paths, for the formats that are trees. */
#ifndef GMD_CLI_EXPORT_CALLS_H
#define GMD_CLI_EXPORT_CALLS_H

#include "cli/source/source.h"

/* Texts are printable. */
struct gmd_path_frame {
    char *function; /* Never empty: with no symbol it is "library+0xoffset". */
    char *file;     /* Empty if unknown, and then line is 0. */
    int64_t line;
    char *text; /* "function (file:line)". */
};

/* A stack; or by region and label, the label and then the regions. Innermost first; never empty. */
struct gmd_call_path {
    const uint32_t *frames; /* Indexes into the paths' frames. */
    size_t n_frames;
    int64_t bytes, count;
};

struct gmd_call_paths {
    struct gmd_call_path *items;
    size_t n_items;
    struct gmd_path_frame *frames; /* No two are equal. */
    size_t n_frames, frames_capacity;
    uint32_t *indexes; /* What the paths point into. */
};

/* Takes the answer's groups, and leaves out those that hold nothing. Returns 0 or -EPROTO. */
int gmd_call_paths_init(struct gmd_call_paths *paths, json_object *answer, struct gmd_error *error);
void gmd_call_paths_deinit(struct gmd_call_paths *paths);

/* Asks for the stacks at --at, or else at the peak, and warns of any doubt about them. */
int gmd_export_ask_stacks(struct gmd_answer_source *source, const struct gmd_options *options,
                          json_object **out, struct gmd_call_paths *paths, struct gmd_error *error);

void gmd_export_warn_if_incomplete(json_object *answer);

#endif
