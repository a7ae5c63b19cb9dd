#include "daemon/exporter/bounded_series.h"

#include <errno.h>
#include <stdlib.h>

#include "common/common.h"
#include "common/map.h"

/* One that is too large must not keep the rest out, but each try costs time. */
#define MAX_MISFITS 16U

struct gmd_series_entry {
    const void *item;
    size_t index;
    int64_t weight;
    uint64_t labels_hash;
    uint32_t n_older; /* With the same labels. */
};

void gmd_bounded_series_add(struct gmd_bounded_series *series, struct gmd_scrape *scrape,
                            const void *item)
{
    struct gmd_labels labels = {0};
    int64_t weight = series->describe(scrape, item, &labels);
    size_t index = series->n_entries;

    if (weight < 0)
        return;
    if (gmd_array_reserve(&series->entries, &series->capacity, index + 1,
                          sizeof(*series->entries)) < 0) {
        scrape->page.error = -ENOMEM;
        return;
    }
    series->entries[series->n_entries++] =
        (struct gmd_series_entry){.item = item,
                                  .index = index,
                                  .weight = weight,
                                  .labels_hash = gmd_hash(labels.text, labels.length, 0)};
}

static void number_duplicates(struct gmd_bounded_series *series, struct gmd_metrics_page *page)
{
    struct gmd_map seen = GMD_MAP_INIT(uint32_t);

    for (size_t i = 0; i < series->n_entries && !page->error; i++) {
        uint32_t *n_seen = gmd_map_put(&seen, series->entries[i].labels_hash);
        if (n_seen)
            series->entries[i].n_older = (*n_seen)++;
        else
            page->error = -ENOMEM;
    }
    gmd_map_deinit(&seen);
}

static int heavier_first(const void *left, const void *right)
{
    const struct gmd_series_entry *a = left;
    const struct gmd_series_entry *b = right;

    if (a->weight != b->weight)
        return a->weight > b->weight ? -1 : 1;
    return (a->index > b->index) - (a->index < b->index);
}

void gmd_bounded_series_finish(struct gmd_bounded_series *series, struct gmd_scrape *scrape,
                               size_t max_series)
{
    struct gmd_metrics_page *page = &scrape->page;
    size_t n_before = page->n_series;
    size_t n_written = 0;

    number_duplicates(series, page);
    if (series->n_entries > 1)
        qsort(series->entries, series->n_entries, sizeof(*series->entries), heavier_first);
    for (size_t i = 0; i < series->n_entries && i - n_written < MAX_MISFITS; i++) {
        const struct gmd_series_entry *entry = &series->entries[i];
        struct gmd_page_mark mark = gmd_page_mark(page);
        struct gmd_labels labels = {0};

        series->describe(scrape, entry->item, &labels);
        /* Of two series with the same labels, Prometheus would keep only one. */
        gmd_labels_add_number(&labels, "duplicate", entry->n_older > 0, entry->n_older);
        series->write(scrape, entry->item, &labels);
        if (page->n_series - n_before > max_series)
            gmd_page_rewind(page, &mark);
        else
            n_written++;
    }
    free(series->entries);

    /* Series that are switched off are not missed. */
    if (max_series > 0)
        gmd_scrape_part(scrape, GMD_gpumemd_metrics_omitted, NULL, "what", series->name,
                        (int64_t)(series->n_entries - n_written));
}
