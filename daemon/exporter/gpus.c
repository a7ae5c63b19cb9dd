/* The GPUs that NVML has shown. Their sums take in every process, with series of its own or not. */
#include "daemon/exporter/kinds.h"
#include "daemon/exporter/scrape.h"

struct sums {
    struct gmd_kinds kinds;
    int64_t allocated_bytes;
    int64_t n_traced;
    int64_t n_untraced;
    bool is_incomplete;
    bool has_unlisted; /* A traced process holds memory, and NVML does not list its PID. */
};

static void add_process(struct sums *sums, const struct gmd_proc *proc,
                        const struct gmd_holding *holding)
{
    int64_t bytes = (int64_t)gmd_holding_allocated_bytes(proc, holding);
    bool is_present = gmd_holding_is_present(proc, holding);

    gmd_kinds_add(&sums->kinds, proc, holding);
    sums->allocated_bytes = gmd_add_figures(sums->allocated_bytes, bytes);
    sums->is_incomplete |= proc->traced && gmd_proc_incomplete_reason(proc);
    sums->has_unlisted |= is_present && !holding->state.listed;
    *(proc->traced ? &sums->n_traced : &sums->n_untraced) += is_present;
}

static struct sums sum_up(const struct gmd_model *model, const struct gmd_node_gpu *gpu)
{
    struct sums sums = {0};

    for (size_t i = 0; i < model->procs.n; i++) {
        const struct gmd_proc *proc = model->procs.items[i];
        for (size_t j = 0; !gmd_proc_has_ended(proc) && j < proc->holdings.n; j++) {
            const struct gmd_holding *holding = proc->holdings.items[j];
            if (holding->gpu == gpu && gmd_holding_is_exported(proc, holding))
                add_process(&sums, proc, holding);
        }
    }
    /* A PID that the daemon cannot see may be a traced process's, whose bytes are counted above. */
    for (size_t i = 0; i < gpu->n_holders; i++) {
        if (gpu->holders[i].process != 0)
            continue;
        gmd_kinds_add_untraced(&sums.kinds,
                               sums.has_unlisted ? GMD_UNKNOWN : gpu->holders[i].bytes);
        sums.n_untraced = gmd_add_figures(sums.n_untraced, sums.has_unlisted ? GMD_UNKNOWN : 1);
    }
    if (!gpu->holders_known)
        sums.n_untraced = GMD_UNKNOWN;
    /* Allocated bytes are self-reported. More than the card has means that some are wrong. */
    sums.is_incomplete |= sums.allocated_bytes < 0 ||
                          (gpu->total_bytes >= 0 && sums.allocated_bytes > gpu->total_bytes);
    return sums;
}

static void write_info(struct gmd_page *page, const struct gmd_node_gpu *gpu,
                       const struct gmd_labels *labels)
{
    struct gmd_labels info = gmd_labels_with(labels, "name", gpu->name);
    bool is_mig = gpu->mig.parent_uuid[0];

    gmd_labels_add_number(&info, "index", true, gpu->index);
    gmd_labels_add_number(&info, "mig_index", is_mig, gpu->mig.index);
    gmd_labels_add_number(&info, "gpu_instance", is_mig, gpu->mig.gpu_instance);
    gmd_labels_add(&info, "parent_gpu", gpu->mig.parent_uuid);
    gmd_page_figure(page, GMD_gpumem_gpu_info, &info, 1);
}

static void write_memory(struct gmd_scrape *scrape, const struct gmd_node_gpu *gpu,
                         const struct gmd_labels *labels)
{
    struct gmd_page *page = &scrape->page;

    gmd_page_figure(page, GMD_gpumem_gpu_capacity_bytes, labels, gpu->total_bytes);
    gmd_page_figure(page, GMD_gpumem_gpu_used_bytes, labels, gpu->used_bytes);
    gmd_page_figure(page, GMD_gpumem_gpu_free_bytes, labels, gpu->free_bytes);
    if (gpu->used_bytes >= 0)
        gmd_page_figure(
            page, GMD_gpumem_gpu_recent_max_used_bytes, labels,
            (int64_t)gmd_recent_max(&gpu->recent_used, scrape->now_ns, scrape->window_ns));
}

static void write_gpu(struct gmd_scrape *scrape, const struct gmd_node_gpu *gpu)
{
    struct gmd_page *page = &scrape->page;
    struct gmd_labels labels = gmd_labels_with(NULL, "gpu", gpu->uuid);
    struct sums sums = sum_up(scrape->model, gpu);

    write_info(page, gpu, &labels);
    /* Or a sum would count the memory of a GPU instance once for each of its MIG devices. */
    if (!gpu->mig.shares_memory)
        write_memory(scrape, gpu, &labels);
    gmd_page_fraction(page, GMD_gpumem_gpu_utilization_ratio, &labels,
                      gpu->utilization_percent * GMD_BILLIONTHS_IN_PERCENT);

    gmd_page_figure(page, GMD_gpumem_gpu_allocated_bytes, &labels, sums.allocated_bytes);
    gmd_page_figure(page, GMD_gpumem_gpu_complete, &labels, !sums.is_incomplete);
    gmd_kinds_write(&sums.kinds, page, GMD_gpumem_gpu_breakdown_bytes, &labels);
    gmd_scrape_part(scrape, GMD_gpumem_gpu_processes, &labels, "traced", "true", sums.n_traced);
    gmd_scrape_part(scrape, GMD_gpumem_gpu_processes, &labels, "traced", "false", sums.n_untraced);
    gmd_scrape_ooms(scrape, GMD_gpumem_ooms_total, &labels, &gpu->ooms);
}

void gmd_scrape_gpus(struct gmd_scrape *scrape)
{
    const struct gmd_source *source = scrape->model->source;

    for (size_t i = 0; i < source->n_gpus; i++)
        if (!source->gpus[i]->is_gone)
            write_gpu(scrape, source->gpus[i]);
    gmd_scrape_ooms(scrape, GMD_gpumem_ooms_total, NULL, &source->other_ooms);
}
