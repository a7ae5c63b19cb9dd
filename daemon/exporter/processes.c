/* The running processes. */
#include "daemon/exporter/bounded_series.h"

static int64_t describe(const struct gmd_scrape *scrape, const void *item,
                        struct gmd_labels *labels)
{
    (void)scrape;
    struct gmd_outline proc;

    gmd_proc_get_outline(item, &proc);
    gmd_labels_add(labels, "job_id", proc.job);
    gmd_labels_add_number(labels, "uid", proc.uid >= 0, (uint64_t)proc.uid);
    gmd_labels_add_number(labels, "pid", proc.pid >= 0, (uint64_t)proc.pid);
    gmd_labels_add(labels, "command", proc.command);
    return (int64_t)proc.size_bytes;
}

static void write_gpu(struct gmd_scrape *scrape, const struct gmd_proc_gpu_stats *gpu,
                      const struct gmd_labels *of_process)
{
    struct gmd_metrics_page *page = &scrape->page;
    struct gmd_labels labels = gmd_labels_with(of_process, "gpu", gpu->uuid);

    gmd_page_figure(page, GMD_gpumem_process_driver_bytes, &labels, gpu->driver_bytes);
    gmd_scrape_kinds(scrape, GMD_gpumem_process_breakdown_bytes, &labels, &gpu->kinds);
    gmd_page_figure(page, GMD_gpumem_process_allocated_bytes, &labels, gpu->allocated_bytes);
    gmd_page_figure(page, GMD_gpumem_process_peak_allocated_bytes, &labels,
                    gpu->peak_allocated_bytes);
    gmd_page_figure(page, GMD_gpumem_process_recent_max_allocated_bytes, &labels,
                    gpu->recent_allocated_bytes);
    gmd_page_figure(page, GMD_gpumem_process_peak_footprint_bytes, &labels,
                    gpu->peak_footprint_bytes);
    gmd_page_figure(page, GMD_gpumem_process_footprint_exact, &labels, gpu->is_footprint_exact);
    gmd_page_figure(page, GMD_gpumem_process_managed_bytes, &labels, gpu->managed_bytes);
    gmd_page_figure(page, GMD_gpumem_process_imported_bytes, &labels, gpu->imported_bytes);
}

static void write_process(struct gmd_scrape *scrape, const void *item,
                          const struct gmd_labels *labels)
{
    struct gmd_metrics_page *page = &scrape->page;
    struct gmd_proc_stats proc = gmd_proc_get_stats(item);
    struct gmd_labels info = gmd_labels_with(labels, "traced", proc.is_traced ? "true" : "false");
    struct gmd_proc_gpu_stats gpu;

    gmd_labels_add_number(&info, "reported_rank", proc.rank >= 0, (uint64_t)proc.rank);
    gmd_page_figure(page, GMD_gpumem_process_info, &info, 1);
    if (proc.is_traced)
        gmd_page_figure(page, GMD_gpumem_process_complete, labels, proc.is_complete);
    gmd_page_figure(page, GMD_gpumem_process_pinned_bytes, labels, proc.pinned_bytes);
    for (size_t cursor = 0;
         gmd_proc_next_gpu(item, &cursor, scrape->now_ns, scrape->window_ns, &gpu);)
        write_gpu(scrape, &gpu, labels);
}

void gmd_scrape_processes(struct gmd_scrape *scrape)
{
    struct gmd_bounded_series series = {
        .name = "processes", .describe = describe, .write = write_process};
    const struct gmd_proc *proc;

    for (size_t cursor = 0; (proc = gmd_model_next_running(scrape->sources->model, &cursor));)
        gmd_bounded_series_add(&series, scrape, proc);
    gmd_bounded_series_finish(&series, scrape, scrape->sources->config->metrics_max_process_series);
}
