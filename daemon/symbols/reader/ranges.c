#include "daemon/symbols/reader/ranges.h"

#include <err.h>
#include <stdlib.h>

#include "common/common.h"

void gmd_ranges_add(struct gmd_ranges *ranges, uint64_t start, uint64_t end, uint64_t value)
{
    if (start == 0 || end <= start)
        return;
    if (gmd_array_reserve(&ranges->items, &ranges->capacity, ranges->n_items + 1,
                          sizeof(*ranges->items)) < 0)
        errx(EXIT_FAILURE, "out of memory");
    ranges->items[ranges->n_items++] = (struct gmd_range){start, end, value, 0};
}

static int compare(const void *left, const void *right)
{
    const struct gmd_range *a = left;
    const struct gmd_range *b = right;
    if (a->start != b->start)
        return a->start < b->start ? -1 : 1;
    return (a->value > b->value) - (a->value < b->value);
}

void gmd_ranges_sort(struct gmd_ranges *ranges)
{
    if (ranges->n_items > 1)
        qsort(ranges->items, ranges->n_items, sizeof(*ranges->items), compare);

    uint64_t reach = 0;
    for (size_t i = 0; i < ranges->n_items; i++)
        ranges->items[i].reach = reach = GMD_MAX(reach, ranges->items[i].end);
}

const struct gmd_range *gmd_ranges_find(const struct gmd_ranges *ranges, uint64_t address)
{
    size_t low = 0;

    for (size_t high = ranges->n_items; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (ranges->items[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    for (; low > 0 && ranges->items[low - 1].reach > address; low--)
        if (ranges->items[low - 1].end > address)
            return &ranges->items[low - 1];
    return NULL;
}

void gmd_ranges_deinit(struct gmd_ranges *ranges)
{
    free(ranges->items);
    *ranges = (struct gmd_ranges){0};
}
