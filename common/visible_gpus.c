#include "common/visible_gpus.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

static const char *next_entry(const char *entry)
{
    entry += strcspn(entry, ",");
    return entry + (*entry == ',');
}

int gmd_visible_gpu_number(const char *visible, const char *all, int ordinal)
{
    for (int i = 0; i < ordinal; i++)
        visible = next_entry(visible);

    char *end;
    long number = strtol(visible, &end, 10);
    size_t length = strcspn(visible, ",");
    if (length == 0)
        return -1;
    if (end > visible)
        return number >= 0 && number <= INT_MAX ? (int)number : -1;

    /* CUDA takes the start of a UUID for the whole. */
    for (int place = 0; *all; place++, all = next_entry(all))
        if (strncmp(all, visible, length) == 0)
            return place;
    return ordinal;
}
