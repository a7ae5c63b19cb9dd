#include "daemon/history/earlier.h"

#include <stdlib.h>

#include "common/text.h"
#include "daemon/daemon.h"
#include "daemon/history/clerk.h"
#include "daemon/model/jobs/members.h"
#include "daemon/model/registry.h"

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

static void ask(struct gmd_archive *archive, const struct gmd_job *job)
{
    struct gmd_search *search = malloc(sizeof(*search));
    if (!search)
        return;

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

    if (job && job->id == search->key && !search->failure && search->has_earlier) {
        gmd_job_take_earlier_peak(job, search->earlier_peak_bytes);
        if (job->end_ns)
            gmd_archive_on_job_ended(daemon, job);
    }
    gmd_earlier_stop(daemon);
}

void gmd_earlier_work(struct gmd_daemon *daemon)
{
    struct gmd_archive *archive = &daemon->archive;
    const struct gmd_model *model = daemon->model;

    if (archive->earlier && gmd_clerk_is_done(archive->clerk, archive->earlier))
        take_answer(daemon);
    if (archive->earlier)
        return;
    for (size_t i = index_after(model, archive->last_job_id);
         i < model->jobs.n && !archive->earlier; i++) {
        archive->last_job_id = model->jobs.items[i]->id;
        if (has_lasting_name(model->jobs.items[i]))
            ask(archive, model->jobs.items[i]);
    }
}

void gmd_earlier_stop(struct gmd_daemon *daemon)
{
    if (daemon->archive.earlier)
        gmd_clerk_release(daemon->archive.clerk, daemon->archive.earlier);
    daemon->archive.earlier = NULL;
}
