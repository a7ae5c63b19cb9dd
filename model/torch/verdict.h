/* Why PyTorch ran out of memory: its own account of the failure, joined with the driver's. */
#ifndef GMD_MODEL_TORCH_VERDICT_H
#define GMD_MODEL_TORCH_VERDICT_H

#include "common/error.h"
#include "common/json_writer.h"
#include "model/oom.h"

/* As the functions of apply.h. It adds to the failure that the process reported just before. */
int gmd_apply_torch_oom(struct gmd_proc *proc, const Gmd__TorchOom *report,
                        struct gmd_error *error);

/* Copies the report into the failure. Returns 0 or -EBADMSG. */
int gmd_oom_keep_torch(struct gmd_oom *oom, const struct gmd_proc *proc,
                       const Gmd__TorchOom *report, struct gmd_error *error);

/* Writes the member "torch". */
void gmd_write_torch_verdict(struct gmd_writer *writer, const struct gmd_proc *proc,
                             const struct gmd_oom *oom);

#endif
