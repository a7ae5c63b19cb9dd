/*
 * What a tensor is for. Its stack says in which phase of a step it was made. PyTorch itself shows
 * which tensors become parameters and gradients, in two more calls that are redirected. Nothing of
 * PyTorch's is called or written. On the job's threads, with no lock held.
 */
#ifndef GMD_INJECTOR_ALLOCATORS_TORCH_ROLES_H
#define GMD_INJECTOR_ALLOCATORS_TORCH_ROLES_H

#include "injector/allocators/torch/tensors.h"
#include "injector/stacks/image.h"

/* Takes what it needs from one of PyTorch's libraries, and passes over any other. */
void gmd_roles_note_library(const struct gmd_image *image);

/*
 * For a tensor that the calling thread is making, with that stack. Sets *ends_step if it is the
 * thread's first since a step of the optimizer.
 */
struct gmd_tensor_use gmd_roles_find(uint32_t stack, bool *ends_step);

#endif
