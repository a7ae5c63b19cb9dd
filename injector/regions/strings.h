/*
 * NVTX's registered strings and domains. The same text gives the same handle, which lasts for good.
 * Nothing here locks, so it works in the child of any fork. Any thread.
 */
#ifndef GMD_INJECTOR_REGIONS_STRINGS_H
#define GMD_INJECTOR_REGIONS_STRINGS_H

#include <stdint.h>

struct gmd_string {
    uint64_t hash;
    _Atomic unsigned domain; /* 0 until a domain is made with this name. */
    char text[];
};

/* Never NULL. When room is short, numbers in the text are not kept, and at last none of it. */
const void *gmd_strings_register(const char *text);

/* Returns NULL for a handle with no text, such as NULL or another tool's. */
struct gmd_string *gmd_strings_find(const void *handle);

#endif
