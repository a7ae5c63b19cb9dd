#include "injector/calls/seen.h"

#include <pthread.h>
#include <stdatomic.h>

#include "injector/stacks/memo.h"

#define N_SLOTS 16384U
#define GENERATION_STEP UINT64_C(0x9e3779b97f4a7c15) /* Unlike the distance of two handles. */
#define MAX_ENTRIES (N_SLOTS / 4 * 3)

static struct slot {
    _Atomic uint64_t key; /* 0 if the slot is empty. */
    void *_Atomic value;
} slots[N_SLOTS];

static _Atomic uint64_t generations[] = {[GMD_HANDLE_CODE] = 1, [GMD_HANDLE_GRAPH] = 1ULL << 63};
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* For writers. */
static size_t n_entries;

uint64_t gmd_seen_vary(uint64_t key, uint64_t word)
{
    return gmd_memo_mix(key, word) | 1ULL << 63;
}

uint64_t gmd_seen_key(enum gmd_handle_kind kind, const void *handle, const void *context)
{
    return gmd_seen_vary(gmd_seen_vary(generations[kind], (uintptr_t)handle), (uintptr_t)context);
}

void gmd_seen_forget(enum gmd_handle_kind kind)
{
    generations[kind] += GENERATION_STEP;
}

/* The key's slot, or the empty one where it would go. */
static struct slot *find_slot(uint64_t key)
{
    size_t i = key % N_SLOTS;
    for (uint64_t found; (found = slots[i].key) != key && found != 0;)
        i = (i + 1) % N_SLOTS;
    return &slots[i];
}

void *gmd_seen_find(uint64_t key)
{
    struct slot *slot = find_slot(key);
    if (slot->key != key)
        return NULL;

    /* The table may have been emptied, and the slot filled again, meanwhile. */
    void *value = slot->value;
    return slot->key == key ? value : NULL;
}

void gmd_seen_put(uint64_t key, void *value)
{
    pthread_mutex_lock(&lock);
    if (++n_entries > MAX_ENTRIES) {
        for (size_t i = 0; i < N_SLOTS; i++)
            atomic_store_explicit(&slots[i].key, 0, memory_order_release);
        n_entries = 1;
    }
    struct slot *slot = find_slot(key);
    slot->value = value;
    slot->key = key;
    pthread_mutex_unlock(&lock);
}
