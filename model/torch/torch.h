/* The view from inside PyTorch's caching allocator: its reports, and what answers say of them. */
#ifndef GMD_MODEL_TORCH_H
#define GMD_MODEL_TORCH_H

#include "model/answer.h"
#include "model/dump.h"

/* As the functions of apply.h. */
int gmd_apply_torch(struct gmd_proc *proc, const Gmd__Torch *report, struct gmd_error *error);
int gmd_torch_check_gpu(const struct gmd_proc *proc, const Gmd__TorchGpu *gpu,
                        struct gmd_error *error);

/* Emits the report that gives another model the same view. */
int gmd_dump_torch(const struct gmd_dump *dump);

/* "on", "left_alone", "off" for a job in which it could be on, or NULL. */
const char *gmd_torch_state_name(const struct gmd_proc *proc);

/* Each writes the member "torch". */
void gmd_write_torch(const struct gmd_question *question, const struct gmd_proc *proc);
void gmd_write_torch_gpu(struct gmd_writer *writer, const struct gmd_proc *proc,
                         const struct gmd_holding *holding);

/* Writes the members from tensor_bytes to expandable_segments. */
void gmd_write_torch_figures(struct gmd_writer *writer, const Gmd__TorchGpu *figures);

/* Refuses a question about a sampled space of which the process has nothing, and says why. */
int gmd_torch_check_question(const struct gmd_question *question);

/* As gmd_proc_incomplete_reason, for one space. */
const char *gmd_proc_space_incomplete_reason(const struct gmd_proc *proc, Gmd__Space space);

#endif
