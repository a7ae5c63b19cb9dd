/*
 * PyTorch's caching allocator: its reports, its failures and its frames. It runs on the one thread
 * that feeds the model.
 */
#ifndef GMD_MODEL_ALLOCATORS_TORCH_TORCH_H
#define GMD_MODEL_ALLOCATORS_TORCH_TORCH_H

#include "model/allocators/allocators.h"

extern const struct gmd_allocator_ops gmd_torch_allocator;

#endif
