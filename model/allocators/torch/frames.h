/* Which frames are PyTorch's. The contracts are in struct gmd_allocator_ops. */
#ifndef GMD_MODEL_ALLOCATORS_TORCH_FRAMES_H
#define GMD_MODEL_ALLOCATORS_TORCH_FRAMES_H

#include "model/stacks/libraries.h"

#define GMD_TORCH_ALLOCATOR "PyTorch allocator"

bool gmd_torch_find_owner(const struct gmd_code_origin *code, struct gmd_code_owner *out);

/*
 * The backward pass runs on threads with no Python frames. There the step of the graph, such as
 * MmBackward0, says more than the operators that it is made of.
 */
bool gmd_torch_is_backward_step(const char *function);

#endif
