#include "daemon/history/earlier.h"

#include <stdlib.h>

#include "common/text.h"
#include "daemon/daemon.h"
#include "daemon/history/clerk.h"
#include "model/jobs/members.h"
#include "model/registry.h"

#define RETRY_NS (2 * GMD_SECOND)

/* Users choose the names of runs, and PIDs come round again. */
static bool has_lasting_name(const struct gmd_job *job)
{
    return job->has_uid && (job->kind == GMD_JOB_SLURM || job->kind == GMD_JOB_POD ||
                            job->kind == GMD_JOB_CONTAINER);
}

/* The jobs are in order of id. Returns the index of the first one above it. */
static size_t index_after(const struct gmd_model *model, uint32_t id)
{
    size_t i = model->jobs.n;

    while (i > 0 && model->jobs.items[i - 1]->id > id)
        i--;
    return i;
}

static void retry_later(struct gmd_archive *archive)
{
    archive->retry_earlier_ns = gmd_now_ns() + RETRY_NS;
}

static void ask(struct gmd_archive *archive, const struct gmd_job *job)
{
    struct gmd_search *search = malloc(sizeof(*search));
    if (!search) {
        retry_later(archive);
        return;
    }

    /* No job outlives a boot, and Slurm may give its numbers out again. */
    *search = (struct gmd_search){.wants_earlier_peak = true,
                                  .key = job->id,
                                  .daemon_ns = archive->daemon_ns,
                                  .uid = job->uid,
                                  .since_unix_ns = job->source->unix_offset_ns,
                                  .asker = job->uid};
    gmd_text_copy(search->job, sizeof(search->job), job->name);
    gmd_clerk_ask(archive->clerk, search);
    archive->earlier = search;
}

static void take_answer(struct gmd_daemon *daemon)
{
    const struct gmd_search *search = daemon->archive.earlier;
    size_t i = index_after(daemon->model, search->key);
    struct gmd_job *job = i > 0 ? daemon->model->jobs.items[i - 1] : NULL;

    if (!job || job->id != search->key)
        return;
    /* The earlier steps' rows may be among those that wait for the disk. */
    if (search->failure || (!search->has_earlier && search->n_unwritten > 0)) {
        retry_later(&daemon->archive);
        return;
    }
    job->is_looked_up = true;
    if (!search->has_earlier)
        return;
    gmd_job_take_earlier_peak(job, search->earlier_peak_bytes);
    if (job->end_ns)
        gmd_archive_on_job_ended(daemon, job);
}

static void ask_for_next(struct gmd_archive *archive, const struct gmd_model *model)
{
    for (size_t i = index_after(model, archive->last_job_id);
         i < model->jobs.n && !archive->earlier; i++) {
        const struct gmd_job *job = model->jobs.items[i];
        archive->last_job_id = job->id;
        if (has_lasting_name(job) && !job->is_looked_up)
            ask(archive, job);
    }
}

void gmd_earlier_work(struct gmd_daemon *daemon)
{
    struct gmd_archive *archive = &daemon->archive;

    if (archive->earlier && !gmd_clerk_is_done(archive->clerk, archive->earlier))
        return;
    if (archive->earlier)
        take_answer(daemon);
    gmd_earlier_stop(daemon);

    if (archive->retry_earlier_ns && gmd_turns_is_due(&daemon->turns, archive->retry_earlier_ns)) {
        archive->retry_earlier_ns = 0;
        archive->last_job_id = 0;
    }
    ask_for_next(archive, daemon->model);
}

void gmd_earlier_stop(struct gmd_daemon *daemon)
{
    if (daemon->archive.earlier)
        gmd_clerk_release(daemon->archive.clerk, daemon->archive.earlier);
    daemon->archive.earlier = NULL;
}
