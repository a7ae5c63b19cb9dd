/* Small tensors are one group. While that grows, a sample of new ones get lines and leave it. */
#ifndef GMD_MODEL_ALLOCATORS_SMALL_H
#define GMD_MODEL_ALLOCATORS_SMALL_H

#include "common/units.h"
#include "model/allocators/allocators.h"

#define GMD_SMALL_TENSOR_BYTES GMD_MIB /* A small one has fewer. */

static inline bool gmd_small_tensors_are_grouped(const struct gmd_proc *proc)
{
    const struct gmd_allocator_state *state =
        &proc->allocators[gmd_space_allocator(proc, GMD__SPACE__SPACE_TENSOR)];

    return state->is_exact && !state->has_all_lines;
}

/* On average. */
static inline bool gmd_tensors_are_small(struct gmd_amount amount)
{
    return amount.count > 0 && amount.bytes / amount.count < GMD_SMALL_TENSOR_BYTES;
}

#endif
