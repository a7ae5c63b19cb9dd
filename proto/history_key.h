/* A process in the history has a key that is made from its id, and lies above every live key. */
#ifndef GMD_HISTORY_KEY_H
#define GMD_HISTORY_KEY_H

#include <stdint.h>

#define GMD_HISTORY_KEY_BIT UINT32_C(0x80000000)

static inline uint32_t gmd_history_key(uint64_t id)
{
    return (uint32_t)id | GMD_HISTORY_KEY_BIT;
}

/* The highest id up to last_id that has that key, or 0. */
static inline int64_t gmd_history_id(uint32_t key, int64_t last_id)
{
    int64_t id = last_id - (int64_t)(((uint32_t)last_id - key) & ~GMD_HISTORY_KEY_BIT);
    return id > 0 ? id : 0;
}

#endif
