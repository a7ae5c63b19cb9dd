/* JAX's and CuPy's pools, which report in one form: their figures and their out-of-memory reports.
 */
#ifndef GMD_MODEL_ALLOCATORS_ARRAY_POOL_ARRAY_POOL_H
#define GMD_MODEL_ALLOCATORS_ARRAY_POOL_ARRAY_POOL_H

#include "model/allocators/allocators.h"

extern const struct gmd_allocator_ops gmd_jax_allocator, gmd_cupy_allocator;

#endif
