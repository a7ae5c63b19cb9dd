/*
 * The size that a tensor asked for. An event gives only its block's, which may be a megabyte more,
 * so the allocator's virtual function allocate is redirected too. On the job's threads.
 */
#ifndef GMD_INJECTOR_ALLOCATORS_TORCH_REQUESTS_H
#define GMD_INJECTOR_ALLOCATORS_TORCH_REQUESTS_H

#include "injector/stacks/image.h"

/* The image is libc10_cuda, whose allocator is in use. Only the first call does anything. */
void gmd_requests_redirect(const struct gmd_image *image);

/* For the block that the calling thread is being given. Its own size if no less was asked for. */
uint64_t gmd_requests_take(uint64_t block_bytes);

#endif
