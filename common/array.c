#include "common/common.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

int gmd_array_reserve(void *items_address, size_t *capacity, size_t n_items, size_t item_bytes)
{
    if (n_items <= *capacity)
        return 0;

    void *items;
    memcpy(&items, items_address, sizeof(items));
    size_t new_capacity = GMD_MAX(n_items, *capacity * 2);
    items = reallocarray(items, new_capacity, item_bytes);
    if (!items)
        return -ENOMEM;

    memcpy(items_address, &items, sizeof(items));
    *capacity = new_capacity;
    return 0;
}
