/* What PyTorch's allocator holds on one GPU. */
#ifndef GMD_MODEL_ALLOCATORS_TORCH_FIGURES_H
#define GMD_MODEL_ALLOCATORS_TORCH_FIGURES_H

#include "model/state/proc.h"

/* Returns 0 or -EBADMSG. gpu may be NULL. */
int gmd_torch_check_gpu(const struct gmd_proc *proc, const Gmd__TorchGpu *gpu,
                        struct gmd_error *error);

/* Writes the members from tensor_bytes to expandable_segments. */
void gmd_write_torch_figures(struct gmd_writer *writer, const Gmd__TorchGpu *figures);

#endif
