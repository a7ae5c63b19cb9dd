/*
 * This folder sees into JAX's pool through XLA's CUDA plugin, and needs neither Python nor its GIL.
 * The prober reads the figures. Failures and arrays are seen on the job's own threads.
 */
#ifndef GMD_INJECTOR_ALLOCATORS_JAX_JAX_H
#define GMD_INJECTOR_ALLOCATORS_JAX_JAX_H

#include "injector/allocators/allocators.h"

extern const struct gmd_allocator gmd_jax_allocator;

#endif
