#include "model/answers/tracks.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "common/common.h"
#include "model/answers/select.h"
#include "model/answers/stacks.h"
#include "model/state/completeness.h"
#include "model/state/footprint.h"

/* Captures of one host share its monotonic clock, though each has read the wall clock anew. */
static uint64_t clock_offset(struct gmd_timeline *timeline, const struct gmd_source *source)
{
    if (timeline->members.n == 0)
        return source->unix_offset_ns;

    const struct gmd_timeline_member *first = timeline->members.items;
    uint64_t drift_ns = source->unix_offset_ns - first->offset_ns;
    if (strcmp(source->host, first->proc->source->host) == 0 &&
        GMD_MIN(drift_ns, 0 - drift_ns) < GMD_SECOND)
        return first->offset_ns;
    timeline->spans_clocks = true;
    return source->unix_offset_ns;
}

static int add_tracks(struct gmd_timeline *timeline, const struct gmd_question *question,
                      const struct gmd_timeline_member *member)
{
    const struct gmd_proc *proc = member->proc;
    struct gmd_question about = *question;
    const struct gmd_space_account *space;

    about.proc = proc;
    for (size_t i = 0; (space = gmd_proc_space(proc, i)); i++) {
        if (space->log.n_changes == 0)
            continue;
        const struct gmd_proc_site *site = &proc->defined.sites.items[space->log.changes->site - 1];
        if (!gmd_question_covers(&about, site))
            continue;
        if (gmd_array_reserve(&timeline->tracks.items, &timeline->tracks.capacity,
                              timeline->tracks.n + 1, sizeof(struct gmd_track)) < 0)
            return -ENOMEM;

        struct gmd_track *track = &timeline->tracks.items[timeline->tracks.n++];
        *track = (struct gmd_track){.proc = proc,
                                    .proc_gpu = gmd_proc_gpu(proc, site->gpu),
                                    .space = space,
                                    .group_of_site = member->group_of_site,
                                    .offset_ns = member->offset_ns};
        timeline->start_ns =
            GMD_MIN(timeline->start_ns, space->log.changes->time_ns + member->offset_ns);
        int r = gmd_timeline_group_sites(timeline, track, question->query);
        if (r < 0)
            return r;
    }
    return 0;
}

static bool lacks_footprint(const struct gmd_proc *proc)
{
    for (size_t i = 0; i < proc->gpus.n; i++)
        if (gmd_footprint_is_kept(proc->gpus.items[i]))
            return false;
    return proc->defined.sites.n > 0 && proc->defined.gpus.n > 0;
}

static int add_process(struct gmd_timeline *timeline, const struct gmd_question *question,
                       const struct gmd_proc *proc)
{
    int r = gmd_check_roles(question->query, proc, question->error);
    if (r < 0)
        return r;
    if (question->query->space == GMD__SPACE__SPACE_FOOTPRINT && lacks_footprint(proc))
        return GMD_FAIL(question->error, -ENODATA,
                        "process %u has no footprint over time, as its injector kept none",
                        proc->identity.pid);
    if (gmd_array_reserve(&timeline->members.items, &timeline->members.capacity,
                          timeline->members.n + 1, sizeof(struct gmd_timeline_member)) < 0)
        return -ENOMEM;
    struct gmd_timeline_member member = {
        .proc = proc,
        .offset_ns = clock_offset(timeline, proc->source),
        .group_of_site = calloc(proc->defined.sites.n + 1, sizeof(uint32_t)),
    };
    if (!member.group_of_site)
        return -ENOMEM;

    timeline->members.items[timeline->members.n++] = member;
    timeline->start_ns = GMD_MIN(timeline->start_ns, proc->state.start_ns + member.offset_ns);
    timeline->to_ns =
        GMD_MAX(timeline->to_ns, gmd_question_now_ns(question, proc) + member.offset_ns);
    return add_tracks(timeline, question, &member);
}

static int add_matching(struct gmd_timeline *timeline, const struct gmd_question *question)
{
    const struct gmd_model *model = question->model;
    int r = 0;

    timeline->whole_job = gmd_whole_job_find(question);
    for (size_t i = 0; r == 0 && i < model->procs.n; i++) {
        const struct gmd_proc *proc = model->procs.items[i];
        if (!gmd_proc_matches(proc, question->selector))
            continue;
        if (!proc->hello.traced)
            timeline->n_untraced += gmd_proc_has_ended(proc) || gmd_proc_is_listed(proc);
        else if (!gmd_viewer_may_see(question->viewer, proc))
            timeline->n_hidden++;
        else
            r = add_process(timeline, question, proc);
    }
    if (r < 0 || timeline->members.n > 0)
        return r;
    if (timeline->n_hidden > 0)
        return GMD_FAIL(question->error, -EACCES,
                        "permission denied: those processes are other users'; only their owners, "
                        "root and the admin group may see this");
    return GMD_FAIL(question->error, timeline->n_untraced ? -ENODATA : -ESRCH,
                    "no traced process matches; see `gpumemctl ps --all`");
}

static int narrow(struct gmd_timeline *timeline, const struct gmd_question *question)
{
    const Gmd__Query *query = question->query;
    uint64_t start_ns = timeline->start_ns;
    uint64_t end_ns = GMD_MAX(timeline->to_ns, start_ns);
    uint64_t from_ns = query->from_unix_ns ? query->from_unix_ns
                                           : gmd_add_saturating(start_ns, query->from_elapsed_ns);
    uint64_t to_ns = query->to_unix_ns;

    if (!to_ns)
        to_ns = query->to_elapsed_ns ? gmd_add_saturating(start_ns, query->to_elapsed_ns) : end_ns;
    timeline->from_ns = GMD_MAX(from_ns, start_ns);
    timeline->to_ns = GMD_MIN(to_ns, end_ns);
    timeline->is_whole = timeline->from_ns == start_ns && timeline->to_ns == end_ns;
    if (timeline->from_ns > timeline->to_ns)
        return GMD_FAIL(question->error, -EINVAL,
                        "nothing lies between those times; the timeline lasts %.3f s",
                        (double)(end_ns - start_ns) / GMD_SECOND);
    return 0;
}

int gmd_timeline_init(struct gmd_timeline *timeline, const struct gmd_question *question)
{
    *timeline = (struct gmd_timeline){.viewer = question->viewer,
                                      .group_numbers = GMD_MAP_INIT(uint32_t),
                                      .start_ns = UINT64_MAX};

    int r = question->proc ? add_process(timeline, question, question->proc)
                           : add_matching(timeline, question);
    return r < 0 ? r : narrow(timeline, question);
}

void gmd_timeline_deinit(struct gmd_timeline *timeline)
{
    for (size_t i = 0; i < timeline->members.n; i++)
        free(timeline->members.items[i].group_of_site);
    for (size_t i = 0; i < timeline->groups.n; i++)
        free(timeline->groups.items[i].name);
    free(timeline->members.items);
    free(timeline->tracks.items);
    free(timeline->groups.items);
    gmd_map_deinit(&timeline->group_numbers);
}

const char *gmd_timeline_lost_detail(const struct gmd_timeline *timeline)
{
    const char *lost = NULL;

    for (size_t i = 0; i < timeline->members.n; i++) {
        const struct gmd_proc *proc = timeline->members.items[i].proc;
        if (!lost || proc->state.quota_cost_stacks)
            lost = gmd_proc_lost_detail(proc);
    }
    return lost;
}
