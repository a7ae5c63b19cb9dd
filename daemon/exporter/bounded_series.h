/* Things that users can make any number of, and whose series must therefore be bounded. */
#ifndef GMD_DAEMON_EXPORTER_BOUNDED_SERIES_H
#define GMD_DAEMON_EXPORTER_BOUNDED_SERIES_H

#include "daemon/exporter/sections.h"

/* Fill in the first three, and leave the rest zero. */
struct gmd_bounded_series {
    const char *name;
    /* Adds the item's labels. Returns its weight, or -1 if it has no place on the page. */
    int64_t (*describe)(const struct gmd_scrape *scrape, const void *item,
                        struct gmd_labels *labels);
    void (*write)(struct gmd_scrape *scrape, const void *item, const struct gmd_labels *labels);

    struct gmd_series_entry *entries;
    size_t n_entries;
    size_t capacity;
};

/* Add the oldest first. The item is borrowed. */
void gmd_bounded_series_add(struct gmd_bounded_series *series, struct gmd_scrape *scrape,
                            const void *item);

/* Writes the heaviest items, each whole or not at all, counts the others, and frees the list. */
void gmd_bounded_series_finish(struct gmd_bounded_series *series, struct gmd_scrape *scrape,
                               size_t max_series);

#endif
