/* A sorted index from address ranges, which may overlap, to numbers. Zero means empty. */
#ifndef GMD_DAEMON_SYMBOLS_READER_RANGES_H
#define GMD_DAEMON_SYMBOLS_READER_RANGES_H

#include <stddef.h>
#include <stdint.h>

struct gmd_range {
    uint64_t start;
    uint64_t end;
    uint64_t value;
    uint64_t reach; /* The highest end of this range and those before it. */
};

struct gmd_ranges {
    struct gmd_range *items;
    size_t n_items;
    size_t capacity;
};

/* Ignores empty ranges, and those at 0, where linkers put discarded code. Exits without memory. */
void gmd_ranges_add(struct gmd_ranges *ranges, uint64_t start, uint64_t end, uint64_t value);

/* Call it between the last add and the first find. */
void gmd_ranges_sort(struct gmd_ranges *ranges);

/* Of those that hold the address, the one that starts last and has the highest value; or NULL. */
const struct gmd_range *gmd_ranges_find(const struct gmd_ranges *ranges, uint64_t address);

void gmd_ranges_deinit(struct gmd_ranges *ranges);

#endif
