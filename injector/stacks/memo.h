/*
 * A table of fixed size that only grows, from non-zero keys to non-zero values. It takes no lock,
 * and a lookup writes nothing, so threads do not slow each other down. Zero means empty.
 */
#ifndef GMD_INJECTOR_STACKS_MEMO_H
#define GMD_INJECTOR_STACKS_MEMO_H

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

#define GMD_MEMO_BITS 16
#define GMD_MEMO_SLOTS (1U << GMD_MEMO_BITS)
#define GMD_MEMO_PROBES 36
#define GMD_MEMO_NEAR_BITS 12
#define GMD_MEMO_NEAR_PROBES 4

struct gmd_memo {
    struct {
        _Atomic uint64_t key;
        _Atomic uint64_t value;
    } slots[GMD_MEMO_SLOTS];
};

/* One step of a running hash. */
static inline uint64_t gmd_memo_mix(uint64_t hash, uint64_t word)
{
    __uint128_t product = (__uint128_t)(hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

/* The first probes stay in the first pages, so that a table with few keys takes little memory. */
static inline size_t gmd_memo_slot(uint64_t key, size_t probe)
{
    unsigned n_bits = probe < GMD_MEMO_NEAR_PROBES ? GMD_MEMO_NEAR_BITS : GMD_MEMO_BITS;
    return ((key * UINT64_C(0x9e3779b97f4a7c15) >> (64 - n_bits)) + probe) % GMD_MEMO_SLOTS;
}

/* Returns the key's value, or 0. */
static inline uint64_t gmd_memo_find(struct gmd_memo *memo, uint64_t key)
{
    for (size_t probe = 0; probe < GMD_MEMO_PROBES; probe++) {
        size_t i = gmd_memo_slot(key, probe);
        uint64_t found = atomic_load_explicit(&memo->slots[i].key, memory_order_relaxed);
        if (found == key)
            return atomic_load_explicit(&memo->slots[i].value, memory_order_acquire);
        if (found == 0)
            break;
    }
    return 0;
}

/* Does nothing when the key's part of the table is full. */
static inline void gmd_memo_put(struct gmd_memo *memo, uint64_t key, uint64_t value)
{
    for (size_t probe = 0; key != 0 && probe < GMD_MEMO_PROBES; probe++) {
        size_t i = gmd_memo_slot(key, probe);
        uint64_t found = 0;
        if (atomic_compare_exchange_strong(&memo->slots[i].key, &found, key) || found == key) {
            atomic_store_explicit(&memo->slots[i].value, value, memory_order_release);
            return;
        }
    }
}

#endif
