/*
 * This folder sees into CuPy's pool, once that has taken memory. A thread of its own takes the GIL
 * ten times a second to read the figures. It runs no Python code and imports nothing.
 */
#ifndef GMD_INJECTOR_ALLOCATORS_CUPY_CUPY_H
#define GMD_INJECTOR_ALLOCATORS_CUPY_CUPY_H

#include "injector/allocators/allocators.h"

extern const struct gmd_allocator gmd_cupy_allocator;

#endif
