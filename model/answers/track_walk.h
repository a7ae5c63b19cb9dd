/* Steps through the points of several tracks in order of time, and keeps each group's bytes. */
#ifndef GMD_MODEL_ANSWERS_TRACK_WALK_H
#define GMD_MODEL_ANSWERS_TRACK_WALK_H

#include "model/answers/tracks.h"

struct gmd_level {
    uint64_t bytes;
    uint64_t max_bytes;
    uint64_t max_ns; /* When, and at which step, max_bytes was first reached. */
    size_t max_step;
};

struct gmd_track_walk_cursor;

struct gmd_track_walk {
    const struct gmd_timeline *timeline; /* Borrowed. */
    struct gmd_track_walk_cursor *heap;
    size_t n_cursors;
    struct gmd_level *levels; /* By group. */
    struct gmd_level total;
    size_t step; /* 0 is the state at the timeline's from_ns. */
    uint64_t time_ns;
};

/*
 * Starts at step 0, with the tracks on the GPU that `like` is on, or with all if that is NULL.
 * Returns 0 or -ENOMEM. Call gmd_track_walk_deinit after a failure too.
 */
int gmd_track_walk_init(struct gmd_track_walk *walk, const struct gmd_timeline *timeline,
                        const struct gmd_track *like);
void gmd_track_walk_deinit(struct gmd_track_walk *walk);

/* Returns false after the last step. */
bool gmd_track_walk_next(struct gmd_track_walk *walk);

bool gmd_tracks_share_gpu(const struct gmd_track *a, const struct gmd_track *b);

/*
 * The steps to show when there is no room for all: of each slice of time the highest, the lowest
 * and the last, so that no spike is lost.
 */
struct gmd_picks {
    size_t *steps;
    size_t n_steps;
    size_t next;
    bool has_all;
};

/*
 * Takes a new walk to its end, and picks at most max_steps, of which n_spare are left for
 * gmd_picks_add. Returns 0 or -ENOMEM. The caller frees picks->steps.
 */
int gmd_picks_init(struct gmd_picks *picks, struct gmd_track_walk *walk, size_t max_steps,
                   size_t n_spare);
void gmd_picks_add(struct gmd_picks *picks, size_t step);
/* Ask for each step in turn. */
bool gmd_picks_take(struct gmd_picks *picks, size_t step);

#endif
