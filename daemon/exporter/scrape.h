/*
 * One page of metrics, from one moment of the model. Anybody may fetch it, so it holds only what
 * every local user may see. Loop thread only.
 */
#ifndef GMD_EXPORTER_SCRAPE_H
#define GMD_EXPORTER_SCRAPE_H

#include "daemon/exporter/page.h"
#include "model/registry.h"

struct gmd_daemon;

struct gmd_scrape {
    const struct gmd_daemon *daemon; /* Borrowed, as is model. */
    const struct gmd_model *model;
    uint64_t started_ns; /* Of the daemon. */
    uint64_t now_ns;
    uint64_t window_ns; /* Of a recent maximum. */
    struct gmd_page page;
};

/* Things that users can make any number of, and whose series must therefore be bounded. */
struct gmd_crowd {
    const char *name;
    /* Negative for an item that has no place on the page. The heaviest are written first. */
    int64_t (*weigh)(struct gmd_scrape *scrape, const void *item);
    void (*label)(const void *item, struct gmd_labels *labels);
    void (*write)(struct gmd_scrape *scrape, const void *item, const struct gmd_labels *labels);
};

/* Appends the page to out. Returns 0 or -ENOMEM. */
__attribute__((warn_unused_result)) int gmd_scrape_write(const struct gmd_daemon *daemon,
                                                         uint64_t started_ns, uint64_t now_ns,
                                                         struct gmd_buffer *out);

/* items is oldest first. Each is written whole or not at all, and those left out are counted. */
void gmd_scrape_crowd(struct gmd_scrape *scrape, const struct gmd_crowd *crowd,
                      const void *const *items, size_t n_items, size_t max_series);

void gmd_scrape_ooms(struct gmd_scrape *scrape, enum gmd_family family,
                     const struct gmd_labels *labels, const struct gmd_oom_counts *counts);

/* One file each. */
void gmd_scrape_gpus(struct gmd_scrape *scrape);
void gmd_scrape_jobs(struct gmd_scrape *scrape);
void gmd_scrape_processes(struct gmd_scrape *scrape);
void gmd_scrape_limits(struct gmd_scrape *scrape);
void gmd_scrape_health(struct gmd_scrape *scrape);

/* Adds a sample with one more label. */
static inline void gmd_scrape_part(struct gmd_scrape *scrape, enum gmd_family family,
                                   const struct gmd_labels *labels, const char *name,
                                   const char *text, int64_t figure)
{
    struct gmd_labels all = gmd_labels_with(labels, name, text);
    gmd_page_figure(&scrape->page, family, &all, figure);
}

#endif
