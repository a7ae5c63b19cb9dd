/* The view inside PyTorch's cache, wherever a report shows it. */
#ifndef GMD_CLI_RENDER_TORCH_H
#define GMD_CLI_RENDER_TORCH_H

#include "cli/render/label.h"

/* A figure of the GPU's "torch", with "~" if the job has not been read lately. */
struct gmd_label gmd_torch_size(json_object *process, json_object *gpu, const char *field);

/* The three parts of the segments. Draws nothing if they are not known. */
void gmd_draw_torch_parts(struct gmd_screen *screen, json_object *process, json_object *gpu,
                          size_t indent);

/* These two return heap text that is not yet printable, or NULL if there is nothing to say. */

/* Why a process has no such figures, or how to get them. */
char *gmd_torch_remark(json_object *process);

/* What an OOM was due to, and what would help. */
char *gmd_torch_verdict(json_object *oom);

/* Draws the remark, if there is one, as a paragraph. process is any answer that has "torch". */
void gmd_draw_torch_remark(struct gmd_screen *screen, json_object *process);

/* Says so if the answer's tensors are not of the last few seconds. */
void gmd_draw_torch_lines_age(struct gmd_screen *screen, json_object *leaks);

/* Who held what PyTorch could have had, at an OOM. */
void gmd_draw_torch_shares(struct gmd_screen *screen, json_object *oom, size_t indent);

#endif
