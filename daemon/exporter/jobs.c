/* The running jobs, and the peaks of those that have just ended. */
#include "daemon/daemon.h"
#include "daemon/exporter/kinds.h"
#include "daemon/exporter/scrape.h"
#include "model/jobs/job.h"

#define LINGER_NS (300 * GMD_SECOND)
/* Above any job's bytes, so that ended jobs cannot crowd a running one out. */
#define RUNNING_WEIGHT (INT64_MAX / 2)

static int64_t weigh(struct gmd_scrape *scrape, const void *item)
{
    const struct gmd_job *job = item;

    if (job->end_ns && gmd_elapsed_ns(job->end_ns, scrape->now_ns) > LINGER_NS)
        return -1;
    return (int64_t)GMD_MIN(gmd_job_settled_size(job), RUNNING_WEIGHT) +
           (job->end_ns ? 0 : RUNNING_WEIGHT);
}

static void label(const void *item, struct gmd_labels *labels)
{
    const struct gmd_job *job = item;

    gmd_labels_add(labels, "job_id", job->name);
    gmd_labels_add_number(labels, "uid", job->has_uid, job->uid);
}

static void write_kinds(struct gmd_page *page, const struct gmd_job *job,
                        const struct gmd_labels *labels)
{
    struct gmd_kinds kinds = {0};
    int64_t managed_bytes = 0;
    int64_t pinned_bytes = 0;
    bool has_ledger = false;

    for (size_t i = 0; i < job->members.n; i++) {
        const struct gmd_proc *proc = job->members.items[i];
        if (gmd_proc_has_ended(proc))
            continue;
        has_ledger |= gmd_proc_has_ledger(proc);
        pinned_bytes = gmd_add_figures(pinned_bytes, (int64_t)proc->pinned.account.bytes);
        for (size_t j = 0; j < proc->holdings.n; j++) {
            const struct gmd_holding *holding = proc->holdings.items[j];
            if (gmd_holding_is_exported(proc, holding))
                gmd_kinds_add(&kinds, proc, holding);
            managed_bytes = gmd_add_figures(
                managed_bytes,
                (int64_t)gmd_holding_bytes(proc, holding, GMD__SPACE__SPACE_MANAGED));
        }
    }
    gmd_kinds_write(&kinds, page, GMD_gpumem_job_breakdown_bytes, labels);
    if (!has_ledger)
        return;
    gmd_page_figure(page, GMD_gpumem_job_managed_bytes, labels, managed_bytes);
    gmd_page_figure(page, GMD_gpumem_job_pinned_bytes, labels, pinned_bytes);
}

static void write_gpus(struct gmd_page *page, const struct gmd_job *job,
                       const struct gmd_job_view *view, const struct gmd_labels *labels)
{
    for (size_t i = 0; i < view->n_gpus; i++) {
        const struct gmd_job_figures *figures = &view->gpus[i];
        struct gmd_labels on_gpu = gmd_labels_with(labels, "gpu", figures->uuid);

        gmd_page_figure(page, GMD_gpumem_job_gpu_peak_allocated_bytes, &on_gpu,
                        figures->peak_allocated_bytes);
        if (job->end_ns)
            continue;
        gmd_page_figure(page, GMD_gpumem_job_allocated_bytes, &on_gpu, figures->allocated_bytes);
        gmd_page_figure(page, GMD_gpumem_job_driver_bytes, &on_gpu, figures->driver_bytes);
    }
}

static void write_job(struct gmd_scrape *scrape, const void *item, const struct gmd_labels *labels)
{
    const struct gmd_job *job = item;
    struct gmd_page *page = &scrape->page;
    struct gmd_job_view view;
    int r = gmd_job_measure(job, scrape->now_ns, scrape->window_ns, &view);
    if (r < 0) {
        page->error = r;
        return;
    }

    struct gmd_labels info = gmd_labels_with(labels, "command", job->command);
    gmd_labels_add(&info, "reported_pod", job->pod_name);
    gmd_labels_add(&info, "reported_namespace", job->pod_namespace);
    gmd_page_figure(page, GMD_gpumem_job_info, &info, 1);

    const struct gmd_job_figures *total = &view.total;
    gmd_page_figure(page, GMD_gpumem_job_peak_allocated_bytes, labels, total->peak_allocated_bytes);
    gmd_page_figure(page, GMD_gpumem_job_recent_max_allocated_bytes, labels,
                    total->recent_allocated_bytes);
    gmd_page_figure(page, GMD_gpumem_job_peak_exact, labels, !*view.inexact_reason);
    gmd_page_figure(page, GMD_gpumem_job_peak_driver_bytes, labels, total->peak_driver_bytes);
    gmd_scrape_ooms(scrape, GMD_gpumem_job_ooms_total, labels, &job->ooms);
    write_gpus(page, job, &view, labels);

    if (job->end_ns) {
        gmd_page_fraction(page, GMD_gpumem_job_end_time_seconds, labels,
                          (int64_t)gmd_source_unix_ns(job->source, job->end_ns));
        return;
    }
    gmd_page_figure(page, GMD_gpumem_job_processes, labels, (int64_t)job->n_running);
    gmd_page_figure(page, GMD_gpumem_job_complete, labels, view.is_complete);
    write_kinds(page, job, labels);
}

void gmd_scrape_jobs(struct gmd_scrape *scrape)
{
    static const struct gmd_crowd crowd = {"jobs", weigh, label, write_job};

    gmd_scrape_crowd(scrape, &crowd, (const void *const *)scrape->model->jobs.items,
                     scrape->model->jobs.n, scrape->daemon->config.metrics_max_job_series);
}
