/* The running processes. */
#include "daemon/daemon.h"
#include "daemon/exporter/kinds.h"
#include "daemon/exporter/scrape.h"
#include "model/breakdown.h"
#include "model/select.h"

static int64_t weigh(struct gmd_scrape *scrape, const void *item)
{
    (void)scrape;
    const struct gmd_proc *proc = item;
    int64_t bytes = 0;

    if (gmd_proc_has_ended(proc) || !gmd_proc_is_listed(proc))
        return -1;
    for (size_t i = 0; i < proc->holdings.n; i++) {
        const struct gmd_holding *holding = proc->holdings.items[i];
        uint64_t allocated_bytes =
            GMD_MIN(gmd_holding_allocated_bytes(proc, holding), GMD_BYTES_MAX);
        bytes += GMD_MAX(gmd_holding_driver_bytes(proc, holding), (int64_t)allocated_bytes);
    }
    return bytes;
}

static void label(const void *item, struct gmd_labels *labels)
{
    const struct gmd_proc *proc = item;
    char job[GMD_JOB_BYTES];

    gmd_proc_job(proc, job);
    gmd_labels_add(labels, "job_id", job);
    gmd_labels_add_number(labels, "uid", proc->has_uid, proc->uid);
    gmd_labels_add_number(labels, "pid", proc->pid != 0, proc->pid);
    gmd_labels_add(labels, "command", proc->command);
}

static void write_holding(struct gmd_scrape *scrape, const struct gmd_proc *proc,
                          const struct gmd_holding *holding, const struct gmd_labels *labels)
{
    struct gmd_page *page = &scrape->page;
    const struct gmd_account *device = &holding->books[GMD__SPACE__SPACE_DEVICE].account;
    struct gmd_kinds kinds = {0};

    gmd_page_figure(page, GMD_gpumem_process_driver_bytes, labels,
                    gmd_holding_driver_bytes(proc, holding));
    gmd_kinds_add(&kinds, proc, holding);
    gmd_kinds_write(&kinds, page, GMD_gpumem_process_breakdown_bytes, labels);
    if (!gmd_proc_has_ledger(proc))
        return;

    gmd_page_figure(page, GMD_gpumem_process_allocated_bytes, labels,
                    (int64_t)gmd_holding_allocated_bytes(proc, holding));
    gmd_page_figure(page, GMD_gpumem_process_peak_allocated_bytes, labels,
                    (int64_t)device->peak_bytes);
    gmd_page_figure(
        page, GMD_gpumem_process_recent_max_allocated_bytes, labels,
        (int64_t)gmd_recent_max(&holding->recent_allocated, scrape->now_ns, scrape->window_ns));
    gmd_page_figure(page, GMD_gpumem_process_managed_bytes, labels,
                    (int64_t)gmd_holding_bytes(proc, holding, GMD__SPACE__SPACE_MANAGED));
    gmd_page_figure(page, GMD_gpumem_process_imported_bytes, labels,
                    (int64_t)gmd_holding_bytes(proc, holding, GMD__SPACE__SPACE_IMPORTED));
}

static void write_process(struct gmd_scrape *scrape, const void *item,
                          const struct gmd_labels *labels)
{
    const struct gmd_proc *proc = item;
    struct gmd_page *page = &scrape->page;
    struct gmd_labels info = gmd_labels_with(labels, "traced", proc->traced ? "true" : "false");

    gmd_labels_add_number(&info, "reported_rank", proc->has_rank, proc->rank);
    gmd_page_figure(page, GMD_gpumem_process_info, &info, 1);
    if (proc->traced)
        gmd_page_figure(page, GMD_gpumem_process_complete, labels,
                        !gmd_proc_incomplete_reason(proc));
    if (gmd_proc_has_ledger(proc))
        gmd_page_figure(page, GMD_gpumem_process_pinned_bytes, labels,
                        (int64_t)proc->pinned.account.bytes);

    for (size_t i = 0; i < proc->holdings.n; i++) {
        const struct gmd_holding *holding = proc->holdings.items[i];
        if (!gmd_holding_is_exported(proc, holding))
            continue;
        struct gmd_labels on_gpu = gmd_labels_with(labels, "gpu", holding->uuid);
        write_holding(scrape, proc, holding, &on_gpu);
    }
}

void gmd_scrape_processes(struct gmd_scrape *scrape)
{
    static const struct gmd_crowd crowd = {"processes", weigh, label, write_process};

    gmd_scrape_crowd(scrape, &crowd, (const void *const *)scrape->model->procs.items,
                     scrape->model->procs.n, scrape->daemon->config.metrics_max_process_series);
}
