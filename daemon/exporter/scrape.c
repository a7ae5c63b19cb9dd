#include "daemon/exporter/scrape.h"

#include "daemon/exporter/sections.h"

int gmd_scrape_write(const struct gmd_metric_sources *sources, uint64_t started_ns, uint64_t now_ns,
                     struct gmd_buffer *out)
{
    struct gmd_scrape scrape = {.sources = sources,
                                .started_ns = started_ns,
                                .now_ns = now_ns,
                                .window_ns = sources->config->metrics_window_ns,
                                .node = gmd_model_node_stats(sources->model, now_ns)};

    gmd_scrape_gpus(&scrape);
    gmd_scrape_jobs(&scrape);
    gmd_scrape_processes(&scrape);
    gmd_scrape_limits(&scrape);
    gmd_scrape_health(&scrape);
    return gmd_page_finish(&scrape.page, out);
}
