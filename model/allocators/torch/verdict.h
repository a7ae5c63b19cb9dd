/* Why PyTorch ran out of memory: its own account of the failure, joined with the driver's. */
#ifndef GMD_MODEL_ALLOCATORS_TORCH_VERDICT_H
#define GMD_MODEL_ALLOCATORS_TORCH_VERDICT_H

#include "model/state/oom.h"

/* The failure's allocator_report is a Gmd__TorchOom. */
void gmd_write_torch_verdict(struct gmd_writer *writer, const struct gmd_proc *proc,
                             const struct gmd_oom *oom);

#endif
