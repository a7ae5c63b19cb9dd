/* Draws call stacks, and the GROUPs that own them. */
#ifndef GMD_CLI_RENDER_GROUPS_H
#define GMD_CLI_RENDER_GROUPS_H

#include "cli/render/label.h"

#define GMD_DEFAULT_GROUPS 10U
#define GMD_DEFAULT_PLACES 30U

/* The innermost frames, or with all_frames every one. */
void gmd_draw_frames(struct gmd_screen *screen, json_object *frames, size_t indent,
                     bool all_frames);

/* What stands before a group's name. */
typedef struct gmd_label gmd_figures_fn(json_object *group, json_object *answer);

struct gmd_group_view {
    gmd_figures_fn *figures;
    size_t top;
    size_t indent;
    bool all_frames;
};

/* The length of the answer's list, with what was left out of it already. */
size_t gmd_count_with_omitted(json_object *answer, json_object *list);

/* How many groups to ask for: --top, or else all for JSON and default_top for people. */
size_t gmd_groups_wanted(const struct gmd_options *options, size_t default_top);

/* Draws each group with its stack, what --top left out, and the note on caching allocators. */
void gmd_draw_groups(struct gmd_screen *screen, json_object *groups, json_object *answer,
                     const struct gmd_group_view *view);

/* "1.0 GiB in 4 allocations". */
gmd_figures_fn gmd_group_amount;

/* "PID 4211: 1.0 GiB of device memory at the peak (2026-01-31 14:05:30)". */
struct gmd_label gmd_stacks_title(json_object *answer);

/* Warns if an answer is not complete, or not of the moment that was asked for. */
void gmd_draw_doubts(struct gmd_screen *screen, json_object *answer);

#endif
