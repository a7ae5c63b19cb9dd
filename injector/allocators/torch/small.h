/*
 * Which small tensors get a line: all of them, or a sample for as long as they keep growing. Each
 * size has its own share of the sample, so that a leak of a rare size is not lost among
 * temporaries.
 */
#ifndef GMD_INJECTOR_ALLOCATORS_TORCH_SMALL_H
#define GMD_INJECTOR_ALLOCATORS_TORCH_SMALL_H

#include "injector/allocators/torch/device.h"

/* Before any event. */
void gmd_small_init(bool has_all_lines);

/* On the job's thread, for a small tensor that is being made. */
bool gmd_small_wants_line(uint64_t bytes);

/* True if a tensor of that size has a line only by chance. */
bool gmd_small_is_sample(uint64_t bytes);

/* On the prober, in each round. */
void gmd_small_plan(uint64_t now_ns);

#endif
