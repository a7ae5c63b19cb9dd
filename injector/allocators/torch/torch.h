/*
 * The view into PyTorch's caching allocator. watcher.py reads it in the job's own interpreter, on
 * the thread gpumem-torch. It reports an out-of-memory error on the job's thread that met it.
 */
#ifndef GMD_INJECTOR_ALLOCATORS_TORCH_TORCH_H
#define GMD_INJECTOR_ALLOCATORS_TORCH_TORCH_H

#include "injector/allocators/allocators.h"

extern const struct gmd_allocator gmd_torch_allocator;

#endif
