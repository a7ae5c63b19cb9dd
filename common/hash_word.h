/* For loops over millions of words, where a call of gmd_hash for each would be most of the work. */
#ifndef GMD_COMMON_HASH_WORD_H
#define GMD_COMMON_HASH_WORD_H

#include <stdint.h>

/* Chains a word onto a hash. Never 0, so fit for a map's key. Not for secrets. */
static inline uint64_t gmd_hash_word(uint64_t word, uint64_t seed)
{
    __uint128_t product =
        (__uint128_t)((seed + UINT64_C(0x13198a2e03707344)) ^ word) * UINT64_C(0xd1342543de82ef95);
    uint64_t hash = (uint64_t)product ^ (uint64_t)(product >> 64);
    return hash ? hash : 1;
}

#endif
