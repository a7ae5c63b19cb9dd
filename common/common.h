/*
 * This folder is the helpers that several parts share. They need only glibc, as they are linked
 * into jobs too, and run on their caller's thread. This header has those for arrays and numbers.
 */
#ifndef GMD_COMMON_COMMON_H
#define GMD_COMMON_COMMON_H

#include <stddef.h>

#define GMD_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define GMD_MIN(a, b) ((a) < (b) ? (a) : (b))
#define GMD_MAX(a, b) ((a) > (b) ? (a) : (b))

/*
 * Makes room for n_items in the heap array whose pointer is at items_address. New room is not
 * zeroed. Returns 0, or -ENOMEM with nothing changed.
 */
__attribute__((warn_unused_result)) int gmd_array_reserve(void *items_address, size_t *capacity,
                                                          size_t n_items, size_t item_bytes);

#endif
