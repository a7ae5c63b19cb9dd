/* Failures inside the pool, which the driver never hears of, from the errors that jaxlib reads. */
#ifndef GMD_INJECTOR_ALLOCATORS_JAX_FAILURES_H
#define GMD_INJECTOR_ALLOCATORS_JAX_FAILURES_H

#include <stdbool.h>
#include <stdint.h>

bool gmd_jax_failures_hook(void);

/* The driver has refused memory. Any thread. */
void gmd_jax_failures_note_refusal(void);

static inline uint64_t gmd_jax_gpu_bit(uint32_t gpu)
{
    return gpu ? 1ULL << gpu % 64 : 0;
}

/* The calling thread is about to ask for memory on the GPUs that have these bits. */
void gmd_jax_failures_note_gpus(uint64_t gpus);

#endif
