/* stacks of several processes together: who held a job's memory at one moment. */
#include <errno.h>
#include <string.h>

#include "common/common.h"
#include "model/allocators/allocators.h"
#include "model/answers/allocators.h"
#include "model/answers/stacks.h"
#include "model/answers/track_walk.h"
#include "model/jobs/measure.h"
#include "model/state/completeness.h"
#include "proto/grouping.h"

struct sum {
    const struct gmd_question *question;
    struct gmd_timeline timeline;
    struct gmd_site_groups groups;
    struct gmd_level peak;
    bool has_running;
    uint64_t time_ns; /* Of the answer; Unix time, as all here. */
    bool is_exact;
    bool adds_peaks; /* Each process is taken at its own peak. */
};

/* What a process's groups add to the job's. */
enum {
    ADDS_AMOUNTS = 1,
    ADDS_CURRENT = 2,
    ADDS_MAXIMA = 4,
    ADDS_PEAKS = 8, /* Its amounts are those at the job's peak. */
};

/* Ids differ from process to process, so groups are one if they read the same. */
static int find_group(struct sum *sum, struct gmd_site_groups *own, size_t index)
{
    struct gmd_site_groups *groups = &sum->groups;
    char name[GMD_PLACE_NAME_BYTES];
    struct gmd_shown_group shown;

    if (gmd_site_groups_show(own, index, name, &shown) < 0 ||
        gmd_array_reserve(&groups->groups.items, &groups->groups.capacity, groups->groups.n + 1,
                          sizeof(struct gmd_site_group)) < 0)
        return -ENOMEM;
    uint64_t seed = shown.stack.n_frames ? gmd_shown_stack_hash(&shown.stack) : 0;
    uint32_t *number =
        gmd_map_put(&groups->indexes, gmd_hash(shown.name, strlen(shown.name), seed));
    if (!number)
        return -ENOMEM;
    if (*number == 0) {
        groups->groups.items[groups->groups.n++] =
            (struct gmd_site_group){.proc = own->proc,
                                    .stack = shown.sums.stack,
                                    .place = shown.sums.place,
                                    .kind = shown.sums.kind,
                                    .role = shown.sums.role};
        *number = (uint32_t)groups->groups.n;
    }
    return (int)*number - 1;
}

static void add_group(const struct sum *sum, struct gmd_site_group *to,
                      const struct gmd_site_group *from, unsigned adds)
{
    to->caches |= from->caches;
    if (adds & ADDS_AMOUNTS) {
        to->amount.bytes = gmd_add_saturating(to->amount.bytes, from->amount.bytes);
        to->amount.count = gmd_add_saturating(to->amount.count, from->amount.count);
        to->small_bytes = gmd_add_saturating(to->small_bytes, from->small_bytes);
        to->is_uncounted |= from->is_uncounted;
        to->is_share |= from->is_share;
    }
    if (adds & ADDS_CURRENT)
        to->current_bytes += from->current_bytes;
    if (adds & ADDS_PEAKS)
        to->peak_bytes += from->amount.bytes;
    /* The processes' own maxima need not have come together, so their sum is an upper bound. */
    if (adds & ADDS_MAXIMA && from->max_bytes > 0) {
        to->max_exact = to->max_bytes == 0 && from->max_exact;
        to->max_bytes =
            GMD_MAX(GMD_MIN(to->max_bytes + from->max_bytes, sum->peak.max_bytes), from->max_bytes);
    }
}

/* With a time of 0, it takes the process as the query's own moment has it. */
static int add_process(struct sum *sum, const struct gmd_timeline_member *member, uint64_t time_ns,
                       unsigned adds)
{
    struct gmd_question question = *sum->question;
    Gmd__Query query = *question.query;
    struct gmd_site_groups own;
    struct gmd_stacks_moment moment;

    question.proc = member->proc;
    question.query = &query;
    if (time_ns)
        query.at = GMD__MOMENT__MOMENT_TIME;
    else if (query.at != GMD__MOMENT__MOMENT_EXIT && !sum->adds_peaks)
        query.at = GMD__MOMENT__MOMENT_NOW;
    query.at_unix_ns = 0;
    query.at_elapsed_ns = time_ns - member->offset_ns - member->proc->state.start_ns;

    int r = gmd_stacks_gather(&question, &own, &moment);
    for (size_t i = 0; r >= 0 && i < own.groups.n; i++)
        if ((r = find_group(sum, &own, i)) >= 0)
            add_group(sum, &sum->groups.groups.items[r], &own.groups.items[i], adds);
    sum->is_exact &= r < 0 || !(adds & ADDS_AMOUNTS) || moment.is_exact;
    gmd_site_groups_deinit(&own);
    return GMD_MIN(r, 0);
}

static bool is_alive(const struct sum *sum, const struct gmd_timeline_member *member,
                     uint64_t time_ns)
{
    const struct gmd_proc *proc = member->proc;

    return proc->state.start_ns + member->offset_ns <= time_ns &&
           (!gmd_proc_has_ended(proc) ||
            time_ns <= gmd_question_now_ns(sum->question, proc) + member->offset_ns);
}

/* Now, a job holds what its running processes do. One that has ended gives what each left. */
static int add_member(struct sum *sum, const struct gmd_timeline_member *member)
{
    const Gmd__Query *query = sum->question->query;
    bool is_last = query->at == GMD__MOMENT__MOMENT_NOW || query->at == GMD__MOMENT__MOMENT_EXIT;
    bool is_current = !sum->has_running || !gmd_proc_has_ended(member->proc);
    int r = 0;

    if (sum->adds_peaks)
        return add_process(sum, member, 0, ADDS_AMOUNTS);
    if (is_last ? is_current : is_alive(sum, member, sum->time_ns))
        r = add_process(sum, member, is_last ? 0 : sum->time_ns, ADDS_AMOUNTS);
    if (r < 0 || !gmd_grouping_is_by_place(query->by))
        return r;
    r = add_process(sum, member, 0, ADDS_MAXIMA | (is_current ? ADDS_CURRENT : 0));
    if (r == 0 && is_alive(sum, member, sum->peak.max_ns))
        r = add_process(sum, member, sum->peak.max_ns, ADDS_PEAKS);
    return r;
}

/*
 * A process's peak lasts through a gap or a thinned stretch, so a sum may join peaks that never
 * came together. Gives the peak that the job itself has then, or else GMD_NO_FIGURE.
 */
static int find_known_peak(const struct sum *sum, int64_t *out_bytes)
{
    const struct gmd_timeline *timeline = &sum->timeline;
    bool is_rough = false;
    struct gmd_job_view view;

    *out_bytes = GMD_NO_FIGURE;
    for (size_t i = 0; i < timeline->tracks.n; i++)
        is_rough |= timeline->tracks.items[i].space->log.shift ||
                    !gmd_proc_timeline_is_complete(timeline->tracks.items[i].proc);
    if (!is_rough || !timeline->whole_job.job ||
        sum->question->query->space != GMD__SPACE__SPACE_DEVICE)
        return 0;

    int r = gmd_job_measure(timeline->whole_job.job, sum->question->now_ns, 0, &view);
    if (r == 0 && !view.is_provisional)
        *out_bytes = view.total.peak_allocated_bytes;
    return r;
}

static int find_peak(struct sum *sum)
{
    struct gmd_track_walk walk;
    int64_t known_bytes;
    uint64_t least_distance = UINT64_MAX;

    int r = find_known_peak(sum, &known_bytes);
    if (r < 0)
        return r;

    uint64_t wanted = known_bytes < 0 ? INT64_MAX : (uint64_t)known_bytes;
    r = gmd_track_walk_init(&walk, &sum->timeline, NULL);
    for (bool has_step = r == 0; has_step; has_step = gmd_track_walk_next(&walk)) {
        uint64_t bytes = walk.total.bytes;
        uint64_t distance = GMD_MAX(bytes, wanted) - GMD_MIN(bytes, wanted);
        if (distance < least_distance && bytes > 0) {
            least_distance = distance;
            sum->peak = (struct gmd_level){.max_bytes = bytes, .max_ns = walk.time_ns};
        }
    }
    gmd_track_walk_deinit(&walk);
    return r;
}

/*
 * Ranks on GPUs of their own each have to fit their own peak. That is known exactly, and with the
 * roles that came out later, while their histories are soon thinned.
 */
static bool takes_own_peaks(const struct sum *sum)
{
    const Gmd__Query *query = sum->question->query;
    const struct gmd_track *tracks = sum->timeline.tracks.items;

    if (query->at != GMD__MOMENT__MOMENT_PEAK || query->space != GMD__SPACE__SPACE_TENSOR ||
        gmd_grouping_is_by_place(query->by))
        return false;
    for (size_t i = 0; i < sum->timeline.tracks.n; i++) {
        if (!gmd_tensors_are_exact(tracks[i].proc))
            return false;
        for (size_t j = 0; j < i; j++)
            if (gmd_tracks_share_gpu(&tracks[j], &tracks[i]))
                return false;
    }
    return true;
}

/* The time is that of the highest. */
static void date_own_peaks(struct sum *sum)
{
    uint64_t most_bytes = 0;

    for (size_t i = 0; i < sum->timeline.tracks.n; i++) {
        const struct gmd_track *track = &sum->timeline.tracks.items[i];
        if (track->space->account.peak_bytes > most_bytes) {
            most_bytes = track->space->account.peak_bytes;
            sum->time_ns = track->space->account.peak_ns + track->offset_ns;
        }
    }
    sum->is_exact = sum->timeline.tracks.n <= 1;
}

static int choose_time(struct sum *sum)
{
    const Gmd__Query *query = sum->question->query;
    const struct gmd_timeline *timeline = &sum->timeline;
    bool is_peak = query->at == GMD__MOMENT__MOMENT_PEAK;

    sum->adds_peaks = takes_own_peaks(sum);
    if (sum->adds_peaks) {
        date_own_peaks(sum);
        return 0;
    }
    int r = is_peak || gmd_grouping_is_by_place(query->by) ? find_peak(sum) : 0;
    sum->time_ns = is_peak ? sum->peak.max_ns : timeline->to_ns;
    /* Thinning may have lost a higher moment. */
    for (size_t i = 0; is_peak && i < timeline->tracks.n; i++)
        sum->is_exact &= !timeline->tracks.items[i].space->log.shift;
    if (query->at != GMD__MOMENT__MOMENT_TIME)
        return r;

    uint64_t wanted_ns = query->at_unix_ns
                             ? query->at_unix_ns
                             : gmd_add_saturating(timeline->start_ns, query->at_elapsed_ns);
    if (wanted_ns < timeline->start_ns)
        return GMD_FAIL(sum->question->error, -EINVAL, "that time is before the job began");
    sum->time_ns = GMD_MIN(wanted_ns, timeline->to_ns);
    sum->is_exact &= sum->time_ns == wanted_ns;
    return r;
}

static void write_sum(struct sum *sum)
{
    const struct gmd_timeline *timeline = &sum->timeline;
    struct gmd_question question = *sum->question;
    const char *reason = timeline->n_hidden     ? "some of the job's processes are other users'"
                         : timeline->n_untraced ? "some of the job's processes are not traced"
                         : timeline->whole_job.lacks_processes ? GMD_LACKS_PROCESSES
                                                               : NULL;

    /* The answer tells of one process's allocator: a sampled one's, if there is any. */
    const struct gmd_timeline_member *shown = timeline->members.items;
    for (size_t i = 0; i < timeline->members.n; i++) {
        const struct gmd_timeline_member *member = &timeline->members.items[i];
        if (!reason)
            reason = gmd_proc_space_incomplete_reason(member->proc, question.query->space);
        if (gmd_proc_space_is_sampled(member->proc, question.query->space))
            shown = member;
    }
    question.proc = shown->proc;
    gmd_write_joint_heading(question.writer, question.proc->source, reason,
                            gmd_timeline_lost_detail(timeline));
    gmd_writer_uint(question.writer, "n_processes", timeline->members.n);

    struct gmd_stacks_moment moment = {.time_ns =
                                           sum->time_ns ? sum->time_ns - shown->offset_ns : 0,
                                       .is_exact = sum->is_exact && !timeline->spans_clocks,
                                       .adds_peaks = sum->adds_peaks && timeline->tracks.n > 1};
    gmd_site_groups_sort(&sum->groups);
    gmd_write_stacks(&question, &moment, &sum->groups);
}

/* Returns 0 if any process has figures for the space; else the last one's error. */
static int check_space(const struct sum *sum)
{
    struct gmd_question question = *sum->question;
    int r = -ENODATA;

    for (size_t i = 0; r < 0 && i < sum->timeline.members.n; i++) {
        question.proc = sum->timeline.members.items[i].proc;
        r = gmd_check_sampled_space(&question);
    }
    for (size_t i = 0; r == 0 && i < sum->timeline.members.n; i++)
        r = gmd_check_roles(question.query, sum->timeline.members.items[i].proc, question.error);
    return r;
}

static int answer_sum(struct sum *sum)
{
    const struct gmd_timeline *timeline = &sum->timeline;
    const Gmd__Query *query = sum->question->query;

    gmd_site_groups_init(&sum->groups, timeline->members.items->proc, query->by, query->all_frames);
    for (size_t i = 0; i < timeline->members.n; i++)
        sum->has_running |= !gmd_proc_has_ended(timeline->members.items[i].proc);

    int r = choose_time(sum);
    for (size_t i = 0; r == 0 && i < timeline->members.n; i++)
        r = add_member(sum, &timeline->members.items[i]);
    if (r == 0)
        write_sum(sum);
    gmd_site_groups_deinit(&sum->groups);
    return r;
}

int gmd_answer_job_stacks(const struct gmd_question *question)
{
    struct sum sum = {.question = question, .is_exact = true};
    struct gmd_question about = *question;
    Gmd__Query by_process = *question->query;

    by_process.by = GMD__GROUPING__GROUPING_PROCESS;
    about.query = &by_process;
    int r = gmd_timeline_init(&sum.timeline, &about);
    if (r == 0)
        r = check_space(&sum);
    if (r == 0 && !sum.timeline.whole_job.lacks_processes &&
        sum.timeline.members.n + sum.timeline.n_hidden + sum.timeline.n_untraced == 1) {
        about = *question;
        about.proc = sum.timeline.members.items->proc;
        r = gmd_answer_stacks(&about);
    } else if (r == 0) {
        r = answer_sum(&sum);
    }
    gmd_timeline_deinit(&sum.timeline);
    return r;
}
