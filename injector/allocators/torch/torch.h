/*
 * The view into PyTorch's caching allocator. events.c hears of every tensor on the job's own
 * threads and feeds the ledger; the prober works out the cache from that. No Python is run.
 */
#ifndef GMD_INJECTOR_ALLOCATORS_TORCH_TORCH_H
#define GMD_INJECTOR_ALLOCATORS_TORCH_TORCH_H

#include "injector/allocators/allocators.h"

extern const struct gmd_allocator gmd_torch_allocator;

#endif
