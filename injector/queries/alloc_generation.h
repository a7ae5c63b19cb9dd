/* Tells whether a GPU's allocations stood still, whatever contexts and other GPUs did. */
#ifndef GMD_INJECTOR_QUERIES_ALLOC_GENERATION_H
#define GMD_INJECTOR_QUERIES_ALLOC_GENERATION_H

#include <stdint.h>

/* Around a call that allocates or frees on that GPU, or on any if it is 0. */
void gmd_alloc_generation_begin(uint32_t gpu);
void gmd_alloc_generation_end(uint32_t gpu);

/* Equal twice only if no such call, nor one that a pool serves, came between. 0 during one. */
uint64_t gmd_alloc_generation(uint32_t gpu);

#endif
