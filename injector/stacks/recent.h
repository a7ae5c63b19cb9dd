/*
 * A thread's last few walks of its stack. A walk depends only on where it starts, the words that it
 * reads and the libraries that are loaded. While those are the same, so is its result.
 */
#ifndef GMD_INJECTOR_STACKS_RECENT_H
#define GMD_INJECTOR_STACKS_RECENT_H

#include "injector/stacks/python.h"

#define GMD_RECENT_WALKS 8U
#define GMD_WALK_MAX_WORDS 160U

struct gmd_walk_result {
    uint64_t hash;
    const struct gmd_python *python; /* The innermost interpreter among the frames, or NULL. */
    bool truncated;
};

struct gmd_stack_walk {
    uintptr_t sp;
    uint64_t epoch; /* The loader's. */
    bool can_repeat;
    uint32_t n_words;
    struct gmd_walk_result result;
    uint32_t offsets[GMD_WALK_MAX_WORDS]; /* From sp. */
    uintptr_t words[GMD_WALK_MAX_WORDS];
};

/* Zero at first. */
struct gmd_recent_walks {
    size_t n_begun;
    struct gmd_stack_walk walks[GMD_RECENT_WALKS];
};

/* An earlier walk that one from sp would only repeat, or NULL. */
const struct gmd_stack_walk *gmd_recent_find(const struct gmd_recent_walks *recent, uintptr_t sp,
                                             uint64_t epoch);

/* Replaces the oldest. */
struct gmd_stack_walk *gmd_recent_begin(struct gmd_recent_walks *recent, uintptr_t sp,
                                        uint64_t epoch);

static inline void gmd_walk_add(struct gmd_stack_walk *walk, uintptr_t address, uintptr_t word)
{
    if (walk->n_words == GMD_WALK_MAX_WORDS || address - walk->sp > UINT32_MAX) {
        walk->can_repeat = false;
        return;
    }
    walk->offsets[walk->n_words] = (uint32_t)(address - walk->sp);
    walk->words[walk->n_words++] = word;
}

#endif
