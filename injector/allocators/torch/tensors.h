/* The live tensors of the last snapshot, as allocations in the ledger. Any thread. */
#ifndef GMD_INJECTOR_ALLOCATORS_TORCH_TENSORS_H
#define GMD_INJECTOR_ALLOCATORS_TORCH_TENSORS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/*
 * frames has three 32-bit words for each, innermost first: the text ids of its function and file,
 * and its line. Returns the stack's id, or 0.
 */
uint32_t gmd_tensors_define_stack(const void *frames, size_t size_bytes, bool is_truncated);

/*
 * tensors has four 64-bit words for each: CUDA's ordinal, its address, its bytes and its stack.
 * Records the difference from the call before, all at one time.
 */
void gmd_tensors_replace(const void *tensors, size_t size_bytes);

#endif
