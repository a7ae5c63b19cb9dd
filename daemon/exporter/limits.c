/* The budgets that have a limit and a member. */
#include "daemon/limits/limits.h"
#include "daemon/exporter/bounded_series.h"

static int64_t describe(const struct gmd_scrape *scrape, const void *item,
                        struct gmd_labels *labels)
{
    (void)scrape;
    const struct gmd_budget *budget = item;
    struct gmd_limit lowest = gmd_budget_lowest(budget);

    if (budget->n_members == 0 || !(lowest.memory_bytes || lowest.sm_percent))
        return -1;
    gmd_labels_add(labels, "budget", budget->name);
    gmd_labels_add_number(labels, "uid", budget->kind != GMD_BUDGET_CGROUP, budget->uid);
    return 0;
}

static void write_gpu_budget(struct gmd_metrics_page *page, const struct gmd_gpu_budget *gpu_budget,
                             const struct gmd_labels *labels)
{
    struct gmd_labels on_gpu = gmd_labels_with(labels, "gpu", gpu_budget->uuid);

    if (gpu_budget->limit.memory_bytes) {
        gmd_page_figure(page, GMD_gpumem_limit_memory_bytes, &on_gpu,
                        (int64_t)gpu_budget->limit.memory_bytes);
        if (gmd_gpu_budget_is_known(gpu_budget))
            gmd_page_figure(page, GMD_gpumem_limit_used_bytes, &on_gpu,
                            (int64_t)gpu_budget->used_bytes);
    }
    if (gpu_budget->limit.sm_percent)
        gmd_page_fraction(page, GMD_gpumem_limit_compute_ratio, &on_gpu,
                          gpu_budget->limit.sm_percent * GMD_BILLIONTHS_IN_PERCENT);
}

static void write_budget(struct gmd_scrape *scrape, const void *item,
                         const struct gmd_labels *labels)
{
    const struct gmd_budget *budget = item;
    struct gmd_gpu_budget **slot;

    gmd_page_figure(&scrape->page, GMD_gpumem_limit_enforced, labels,
                    gmd_limits_are_enforced(scrape->sources->limits, budget));
    for (size_t cursor = 0; (slot = gmd_map_next(&budget->gpu_budgets, &cursor));)
        write_gpu_budget(&scrape->page, *slot, labels);
}

void gmd_scrape_limits(struct gmd_scrape *scrape)
{
    struct gmd_bounded_series series = {
        .name = "budgets", .describe = describe, .write = write_budget};
    const struct gmd_budget *budget;

    TAILQ_FOREACH (budget, &scrape->sources->limits->budgets, link)
        gmd_bounded_series_add(&series, scrape, budget);
    gmd_bounded_series_finish(&series, scrape, scrape->sources->config->metrics_max_job_series);
}
