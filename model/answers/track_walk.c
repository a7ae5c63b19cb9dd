#include "model/answers/track_walk.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "common/common.h"

#define STEPS_PER_PROGRESS 32768U

struct gmd_track_walk_cursor {
    const struct gmd_track *track;
    size_t next;      /* The next change; past the last one comes the process's end. */
    uint64_t time_ns; /* Of that. */
};

bool gmd_tracks_share_gpu(const struct gmd_track *a, const struct gmd_track *b)
{
    if (!a->proc_gpu || !b->proc_gpu)
        return a->proc_gpu == b->proc_gpu;
    return strcmp(a->proc_gpu->uuid, b->proc_gpu->uuid) == 0;
}

/* Returns false if the track has nothing more. */
static bool aim(const struct gmd_track_walk *walk, struct gmd_track_walk_cursor *cursor)
{
    const struct gmd_track *track = cursor->track;
    const struct gmd_change_log *log = &track->space->log;
    const Gmd__ProcessState *state = &track->proc->state;

    if (cursor->next < log->n_changes) {
        cursor->time_ns = log->changes[cursor->next].time_ns + track->offset_ns;
        return true;
    }
    /* What a process leaves behind goes with it, which matters while others go on. */
    cursor->time_ns = GMD_MAX(state->end_ns, state->last_record_ns) + track->offset_ns;
    return cursor->next == log->n_changes && state->end_ns && track->space->account.bytes > 0 &&
           cursor->time_ns < walk->timeline->to_ns;
}

static bool is_before(const struct gmd_track_walk_cursor *a, const struct gmd_track_walk_cursor *b)
{
    return a->time_ns != b->time_ns ? a->time_ns < b->time_ns : a->track < b->track;
}

static void sift_down(struct gmd_track_walk *walk, size_t at)
{
    struct gmd_track_walk_cursor *heap = walk->heap;

    for (size_t child; (child = 2 * at + 1) < walk->n_cursors; at = child) {
        child += child + 1 < walk->n_cursors && is_before(&heap[child + 1], &heap[child]);
        if (!is_before(&heap[child], &heap[at]))
            return;
        struct gmd_track_walk_cursor parent = heap[at];
        heap[at] = heap[child];
        heap[child] = parent;
    }
}

static void note_level(const struct gmd_track_walk *walk, struct gmd_level *level)
{
    if (level->bytes <= level->max_bytes)
        return;
    level->max_bytes = level->bytes;
    level->max_ns = walk->time_ns;
    level->max_step = walk->step;
}

static void take_end(struct gmd_track_walk *walk, struct gmd_track_walk_cursor *cursor)
{
    const struct gmd_track *track = cursor->track;

    for (size_t i = 0; i < track->proc->defined.sites.n; i++) {
        const struct gmd_proc_site *site = &track->proc->defined.sites.items[i];
        if (site->space != track->space)
            continue;
        walk->levels[track->group_of_site[i]].bytes -= site->tally.live.bytes;
        walk->total.bytes -= site->tally.live.bytes;
    }
    cursor->next++;
}

/* The sums mean something only at the end of a point, so maxima are noted after it. */
static void take_point(struct gmd_track_walk *walk, struct gmd_track_walk_cursor *cursor)
{
    const struct gmd_change_log *log = &cursor->track->space->log;
    const uint32_t *group_of_site = cursor->track->group_of_site;
    const struct gmd_change *first = &log->changes[cursor->next];
    const struct gmd_change *change;

    do {
        change = &log->changes[cursor->next++];
        walk->levels[group_of_site[change->site - 1]].bytes += change->bytes;
        walk->total.bytes += change->bytes;
    } while (change->flags & GMD_CHANGE_CONTINUES && cursor->next < log->n_changes);

    if (walk->step == 0)
        return;
    for (; first <= change; first++)
        note_level(walk, &walk->levels[group_of_site[first->site - 1]]);
    note_level(walk, &walk->total);
}

static void advance(struct gmd_track_walk *walk)
{
    struct gmd_track_walk_cursor *cursor = walk->heap;

    if (cursor->next < cursor->track->space->log.n_changes)
        take_point(walk, cursor);
    else
        take_end(walk, cursor);
    if (!aim(walk, cursor))
        *cursor = walk->heap[--walk->n_cursors];
    sift_down(walk, 0);
}

int gmd_track_walk_init(struct gmd_track_walk *walk, const struct gmd_timeline *timeline,
                        const struct gmd_track *like)
{
    *walk = (struct gmd_track_walk){.timeline = timeline,
                                    .heap = calloc(timeline->tracks.n + 1, sizeof(*walk->heap)),
                                    .levels = calloc(timeline->groups.n + 1, sizeof(*walk->levels)),
                                    .time_ns = timeline->from_ns};
    if (!walk->heap || !walk->levels)
        return -ENOMEM;

    for (size_t i = 0; i < timeline->tracks.n; i++) {
        struct gmd_track_walk_cursor cursor = {.track = &timeline->tracks.items[i]};
        if ((!like || gmd_tracks_share_gpu(like, cursor.track)) && aim(walk, &cursor))
            walk->heap[walk->n_cursors++] = cursor;
    }
    for (size_t i = walk->n_cursors / 2; i-- > 0;)
        sift_down(walk, i);

    while (walk->n_cursors > 0 && walk->heap->time_ns < timeline->from_ns)
        advance(walk);
    for (size_t i = 0; i < timeline->groups.n; i++)
        note_level(walk, &walk->levels[i]);
    note_level(walk, &walk->total);
    return 0;
}

void gmd_track_walk_deinit(struct gmd_track_walk *walk)
{
    free(walk->heap);
    free(walk->levels);
    *walk = (struct gmd_track_walk){0};
}

bool gmd_track_walk_next(struct gmd_track_walk *walk)
{
    if (walk->n_cursors == 0 || walk->heap->time_ns > walk->timeline->to_ns)
        return false;
    if (++walk->step % STEPS_PER_PROGRESS == 0)
        gmd_timeline_note_progress(walk->timeline);
    walk->time_ns = GMD_MAX(walk->time_ns, walk->heap->time_ns);
    advance(walk);
    return true;
}

struct slice {
    size_t index;
    size_t highest, lowest, last; /* Steps. */
    uint64_t highest_bytes, lowest_bytes;
};

static void pick_slice(struct gmd_picks *picks, const struct slice *slice)
{
    picks->steps[picks->n_steps++] = GMD_MIN(slice->highest, slice->lowest);
    picks->steps[picks->n_steps++] = GMD_MAX(slice->highest, slice->lowest);
    picks->steps[picks->n_steps++] = slice->last;
}

int gmd_picks_init(struct gmd_picks *picks, struct gmd_track_walk *walk, size_t max_steps,
                   size_t n_spare)
{
    const struct gmd_timeline *timeline = walk->timeline;
    size_t n_slices = (max_steps - n_spare - 1) / 3;
    uint64_t slice_ns = gmd_add_saturating((timeline->to_ns - timeline->from_ns) / n_slices, 1);
    struct slice slice = {.highest_bytes = walk->total.bytes, .lowest_bytes = walk->total.bytes};

    /* The first pick is step 0. */
    *picks = (struct gmd_picks){.steps = calloc(max_steps, sizeof(size_t)), .n_steps = 1};
    if (!picks->steps)
        return -ENOMEM;

    while (gmd_track_walk_next(walk)) {
        size_t index = GMD_MIN((walk->time_ns - timeline->from_ns) / slice_ns, n_slices - 1);
        uint64_t bytes = walk->total.bytes;
        bool is_new = index != slice.index;

        if (is_new)
            pick_slice(picks, &slice);
        if (is_new || bytes > slice.highest_bytes) {
            slice.highest = walk->step;
            slice.highest_bytes = bytes;
        }
        if (is_new || bytes < slice.lowest_bytes) {
            slice.lowest = walk->step;
            slice.lowest_bytes = bytes;
        }
        slice.index = index;
        slice.last = walk->step;
    }
    pick_slice(picks, &slice);
    picks->has_all = walk->step < max_steps;
    return 0;
}

void gmd_picks_add(struct gmd_picks *picks, size_t step)
{
    size_t at = picks->n_steps++;

    for (; at > 0 && picks->steps[at - 1] > step; at--)
        picks->steps[at] = picks->steps[at - 1];
    picks->steps[at] = step;
}

bool gmd_picks_take(struct gmd_picks *picks, size_t step)
{
    while (picks->next < picks->n_steps && picks->steps[picks->next] < step)
        picks->next++;
    return picks->has_all || (picks->next < picks->n_steps && picks->steps[picks->next] == step);
}
