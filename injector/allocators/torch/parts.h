/*
 * Splits the allocator's segments into tensors, cache, fragments and graph pools. Any thread.
 */
#ifndef GMD_INJECTOR_ALLOCATORS_TORCH_PARTS_H
#define GMD_INJECTOR_ALLOCATORS_TORCH_PARTS_H

#include "injector/allocators/torch/device.h"
#include "proto/torch.pb-c.h"

/* Takes the ledger's lock for as long as a copy takes. Returns 0 or -ENOMEM. */
int gmd_parts_measure(Gmd__TorchGpu *out, const struct gmd_torch_device *device);

#endif
