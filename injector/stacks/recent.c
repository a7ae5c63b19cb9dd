#include "injector/stacks/recent.h"

#include "injector/stacks/peek.h"

/* In the walk's order, and no further than it agrees: each word vouches for the next one's place.
 */
static bool is_unchanged(const struct gmd_stack_walk *walk)
{
    for (size_t i = 0; i < walk->n_words; i++)
        if (gmd_peek(walk->sp + walk->offsets[i]) != walk->words[i])
            return false;
    return true;
}

const struct gmd_stack_walk *gmd_recent_find(const struct gmd_recent_walks *recent, uintptr_t sp,
                                             uint64_t epoch)
{
    for (size_t age = 1; age <= GMD_RECENT_WALKS; age++) {
        const struct gmd_stack_walk *walk =
            &recent->walks[(recent->n_begun - age) % GMD_RECENT_WALKS];
        if (walk->sp == sp && walk->epoch == epoch && walk->can_repeat && is_unchanged(walk))
            return walk;
    }
    return NULL;
}

struct gmd_stack_walk *gmd_recent_begin(struct gmd_recent_walks *recent, uintptr_t sp,
                                        uint64_t epoch)
{
    struct gmd_stack_walk *walk = &recent->walks[recent->n_begun++ % GMD_RECENT_WALKS];
    walk->sp = sp;
    walk->epoch = epoch;
    walk->can_repeat = epoch != 0;
    walk->n_words = 0;
    return walk;
}
