/* timeline: bytes over time, in the largest groups and the rest. */
#include <stdlib.h>

#include "common/common.h"
#include "model/allocators/allocators.h"
#include "model/answers/allocators.h"
#include "model/answers/track_walk.h"
#include "model/state/completeness.h"

#define DEFAULT_GROUPS 8U
#define MAX_GROUPS 64U
#define DEFAULT_POINTS 2000U
#define MIN_POINTS 16U
#define MAX_POINTS 100000U

struct chart {
    const struct gmd_question *question;
    struct gmd_timeline timeline;
    size_t max_points;
    uint32_t shown[MAX_GROUPS]; /* Indexes of groups, largest first. */
    size_t n_shown;
    size_t n_others;
    bool is_complete; /* The accounts' own peaks are exact. */
    bool is_exact;    /* So is the sum at every moment. */
    bool is_thinned;
    bool is_sampled;
    bool has_all_records;
};

static void write_heading(struct chart *chart)
{
    const struct gmd_timeline *timeline = &chart->timeline;
    struct gmd_writer *writer = chart->question->writer;
    const char *reason = timeline->whole_job.lacks_processes ? GMD_LACKS_PROCESSES : NULL;
    Gmd__Space space = chart->question->query->space;

    chart->is_complete = true;
    for (size_t i = 0; i < timeline->members.n; i++) {
        const struct gmd_proc *proc = timeline->members.items[i].proc;
        const char *own = gmd_proc_space_incomplete_reason(proc, space);
        chart->is_sampled |= gmd_proc_space_is_sampled(proc, space);
        chart->is_complete &= !own && !chart->is_sampled;
        if (!reason && (own || !gmd_proc_timeline_is_complete(proc)))
            reason = own ? own : "some memory records were lost";
    }
    for (size_t i = 0; i < timeline->tracks.n; i++)
        chart->is_thinned |= timeline->tracks.items[i].space->log.shift != 0;
    chart->has_all_records = !reason && !chart->is_sampled;
    chart->is_exact = chart->has_all_records && !chart->is_thinned && !timeline->spans_clocks;
    /* What a suspended process will get back was not held together with the others' memory. */
    for (size_t i = 0; timeline->members.n > 1 && i < timeline->members.n; i++)
        chart->is_exact &= !timeline->members.items[i].proc->state.suspension_changed_ns;

    if (timeline->members.n == 1)
        gmd_write_heading(writer, timeline->members.items->proc, reason);
    else
        gmd_write_joint_heading(writer, timeline->members.items->proc->source, reason,
                                gmd_timeline_lost_detail(timeline));
}

/* Thinning may have lost the moment of a region's maximum, but never the figure. */
static bool is_counted(const struct chart *chart, const struct gmd_timeline_group *group)
{
    return group && group->is_counted && chart->timeline.is_whole && chart->is_thinned;
}

static uint64_t maximum_of(const struct chart *chart, const struct gmd_timeline_group *group,
                           const struct gmd_level *level)
{
    return GMD_MAX(level->max_bytes, is_counted(chart, group) ? group->counted_max_bytes : 0);
}

static void choose_groups(struct chart *chart, const struct gmd_level *levels)
{
    uint32_t top = chart->question->query->max_groups;
    size_t limit = top ? GMD_MIN(top, MAX_GROUPS) : DEFAULT_GROUPS;
    uint64_t maxima[MAX_GROUPS];
    size_t n_used = 0;

    for (uint32_t group = 0; group < chart->timeline.groups.n; group++) {
        uint64_t bytes = maximum_of(chart, &chart->timeline.groups.items[group], &levels[group]);
        if (bytes == 0)
            continue;
        if (n_used++ >= limit && bytes <= maxima[limit - 1])
            continue;

        size_t at = GMD_MIN(n_used, limit) - 1;
        for (; at > 0 && maxima[at - 1] < bytes; at--) {
            chart->shown[at] = chart->shown[at - 1];
            maxima[at] = maxima[at - 1];
        }
        chart->shown[at] = group;
        maxima[at] = bytes;
    }
    chart->n_shown = GMD_MIN(n_used, limit);
    chart->n_others = n_used - chart->n_shown;
}

/* From here on a site's group is its column: a place in `shown`, or the one after for the rest. */
static void regroup(struct chart *chart)
{
    for (size_t i = 0; i < chart->timeline.members.n; i++) {
        const struct gmd_timeline_member *member = &chart->timeline.members.items[i];
        for (size_t site = 0; site < member->proc->defined.sites.n; site++) {
            uint32_t column = 0;
            while (column < chart->n_shown && chart->shown[column] != member->group_of_site[site])
                column++;
            member->group_of_site[site] = column;
        }
    }
}

static void write_point(const struct chart *chart, const struct gmd_track_walk *walk,
                        uint64_t time_ns)
{
    struct gmd_writer *writer = chart->question->writer;

    gmd_writer_open(writer, NULL, '[');
    gmd_writer_seconds(writer, NULL, time_ns - chart->timeline.start_ns);
    gmd_writer_uint(writer, NULL, walk->total.bytes);
    for (size_t i = 0; i < chart->n_shown + (chart->n_others > 0); i++)
        gmd_writer_uint(writer, NULL, walk->levels[i].bytes);
    gmd_writer_close(writer, ']');
}

/* Thinning and gaps keep an account's peak, so a maximum that equals it cannot be too low. */
static bool is_peak_of(const struct chart *chart, const struct gmd_space_account *space,
                       uint64_t bytes)
{
    return chart->is_complete && chart->timeline.is_whole && space->account.peak_bytes == bytes;
}

static void write_group(const struct chart *chart, const struct gmd_track_walk *walk, size_t column)
{
    const struct gmd_timeline_group *group =
        column < chart->n_shown ? &chart->timeline.groups.items[chart->shown[column]] : NULL;
    const struct gmd_level *level = &walk->levels[column];
    uint64_t max_bytes = maximum_of(chart, group, level);
    struct gmd_writer *writer = chart->question->writer;

    gmd_writer_open(writer, NULL, '{');
    gmd_writer_text(writer, "name", group ? group->name : "other");
    gmd_writer_bool(writer, "other", !group);
    gmd_writer_uint(writer, "n_groups", group ? 1 : chart->n_others);
    gmd_writer_uint(writer, "max_bytes", max_bytes);
    if (max_bytes == level->max_bytes)
        gmd_writer_seconds(writer, "max_time", level->max_ns);
    else
        gmd_writer_null(writer, "max_time");
    gmd_writer_bool(
        writer, "exact",
        chart->is_exact || (is_counted(chart, group) && chart->has_all_records) ||
            (group && !group->spans_accounts && is_peak_of(chart, group->space, max_bytes)));
    if (group && group->proc) {
        gmd_writer_known(writer, "pid", group->proc->identity.pid != 0, group->proc->identity.pid);
        gmd_writer_uint(writer, "key", group->proc->key);
    }
    gmd_writer_close(writer, '}');
}

static void write_columns(const struct chart *chart, struct gmd_track_walk *walk,
                          struct gmd_picks *picks)
{
    const struct gmd_timeline *timeline = &chart->timeline;
    struct gmd_writer *writer = chart->question->writer;

    gmd_writer_open(writer, "points", '[');
    do
        if (gmd_picks_take(picks, walk->step))
            write_point(chart, walk, walk->time_ns);
    while (gmd_track_walk_next(walk));
    if (walk->time_ns < timeline->to_ns)
        write_point(chart, walk, timeline->to_ns);
    gmd_writer_close(writer, ']');

    gmd_writer_open(writer, "groups", '[');
    for (size_t i = 0; i < chart->n_shown + (chart->n_others > 0); i++)
        write_group(chart, walk, i);
    gmd_writer_close(writer, ']');

    gmd_writer_open(writer, "peak", '{');
    gmd_writer_uint(writer, "bytes", walk->total.max_bytes);
    gmd_writer_seconds(writer, "time", GMD_MAX(walk->total.max_ns, timeline->from_ns));
    gmd_writer_bool(writer, "exact",
                    chart->is_exact ||
                        (timeline->tracks.n == 1 && !timeline->whole_job.lacks_processes &&
                         is_peak_of(chart, timeline->tracks.items->space, walk->total.max_bytes)));
    gmd_writer_close(writer, '}');
    gmd_writer_bool(writer, "exact_sum", chart->is_exact || timeline->tracks.n <= 1);
    gmd_writer_bool(writer, "thinned", chart->is_thinned || !picks->has_all);
}

/* The first walk finds the largest groups and the steps worth showing; the second writes them. */
static int write_groups(struct chart *chart)
{
    size_t n_spare = GMD_MIN(chart->max_points / 4, MAX_GROUPS);
    struct gmd_picks picks = {0};
    struct gmd_track_walk walk;

    int r = gmd_track_walk_init(&walk, &chart->timeline, NULL);
    if (r == 0) /* One point is kept back for the end. */
        r = gmd_picks_init(&picks, &walk, chart->max_points - 1, n_spare);
    if (r == 0) {
        choose_groups(chart, walk.levels);
        for (size_t i = 0; i < GMD_MIN(chart->n_shown, n_spare); i++)
            gmd_picks_add(&picks, walk.levels[chart->shown[i]].max_step);
        regroup(chart);
        gmd_track_walk_deinit(&walk);
        r = gmd_track_walk_init(&walk, &chart->timeline, NULL);
    }
    if (r == 0)
        write_columns(chart, &walk, &picks);
    gmd_track_walk_deinit(&walk);
    free(picks.steps);
    return r;
}

static int write_gpu_points(const struct chart *chart, const struct gmd_track *track)
{
    struct gmd_writer *writer = chart->question->writer;
    struct gmd_picks picks = {0};
    struct gmd_track_walk walk;

    int r = gmd_track_walk_init(&walk, &chart->timeline, track);
    if (r == 0)
        r = gmd_picks_init(&picks, &walk, chart->max_points, 0);
    gmd_track_walk_deinit(&walk);
    if (r == 0)
        r = gmd_track_walk_init(&walk, &chart->timeline, track);

    gmd_writer_open(writer, "points", '[');
    for (bool has_step = r == 0; has_step; has_step = gmd_track_walk_next(&walk)) {
        if (!gmd_picks_take(&picks, walk.step) || (walk.step == 0 && walk.total.bytes == 0))
            continue;
        gmd_writer_open(writer, NULL, '[');
        gmd_writer_seconds(writer, NULL, walk.time_ns);
        gmd_writer_uint(writer, NULL, walk.total.bytes);
        gmd_writer_close(writer, ']');
    }
    gmd_writer_close(writer, ']');
    gmd_track_walk_deinit(&walk);
    free(picks.steps);
    return r;
}

static int write_gpus(const struct chart *chart)
{
    const struct gmd_track *tracks = chart->timeline.tracks.items;
    struct gmd_writer *writer = chart->question->writer;
    int r = 0;

    gmd_writer_open(writer, "gpus", '[');
    for (size_t i = 0; r == 0 && i < chart->timeline.tracks.n; i++) {
        const struct gmd_process_gpu *proc_gpu = tracks[i].proc_gpu;
        size_t first = 0;
        while (!gmd_tracks_share_gpu(&tracks[first], &tracks[i]))
            first++;
        if (first < i)
            continue;

        gmd_writer_open(writer, NULL, '{');
        gmd_write_gpu_names(writer, proc_gpu);
        gmd_writer_figure(writer, "total_bytes",
                          proc_gpu && proc_gpu->device ? proc_gpu->device->total_bytes
                                                       : GMD_NO_FIGURE);
        gmd_write_allocators_on_gpu(writer, tracks[i].proc,
                                    chart->timeline.members.n == 1 ? proc_gpu : NULL);
        r = write_gpu_points(chart, &tracks[i]);
        gmd_writer_close(writer, '}');
    }
    gmd_writer_close(writer, ']');
    return r;
}

int gmd_answer_timeline(const struct gmd_question *question)
{
    const Gmd__Query *query = question->query;
    struct gmd_writer *writer = question->writer;
    size_t wanted = query->max_points ? query->max_points : DEFAULT_POINTS;
    struct chart chart = {.question = question,
                          .max_points = GMD_MIN(GMD_MAX(wanted, MIN_POINTS), MAX_POINTS)};

    int r = gmd_timeline_init(&chart.timeline, question);
    if (r == 0) {
        write_heading(&chart);
        gmd_write_space(writer, chart.timeline.members.items->proc, query->space);
        gmd_writer_bool(writer, "sampled", chart.is_sampled);
        gmd_writer_text(writer, "by", gmd_grouping_name(query->by));
        gmd_writer_seconds(writer, "start_time", chart.timeline.start_ns);
        gmd_writer_bool(writer, "caching_allocator", chart.timeline.caches);
        gmd_timeline_write_marks(&chart.timeline, question);
        r = write_groups(&chart);
    }
    if (r == 0)
        r = write_gpus(&chart);
    gmd_timeline_deinit(&chart.timeline);
    return r;
}
