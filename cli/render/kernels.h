/* Draws lists of KERNEL and COPY. */
#ifndef GMD_CLI_RENDER_KERNELS_H
#define GMD_CLI_RENDER_KERNELS_H

#include "cli/render/label.h"

/* A grid or a block, as "128x4". */
struct gmd_label gmd_label_shape(json_object *dimensions);

/* A time or a share of a KERNEL or a group of them, with "~" in front if work's are estimates. */
struct gmd_label gmd_label_work_ns(json_object *work, int64_t ns);
struct gmd_label gmd_label_work_share(json_object *work, int64_t ns, int64_t all_ns);

/* Says what "~" means, and what the estimates leave out. Nothing if the list has no estimate. */
void gmd_draw_estimate_remark(struct gmd_screen *screen, json_object *kernels);
/* Nothing unless the process, or the answer about it, has a cupti_problem. */
void gmd_draw_cupti_problem(struct gmd_screen *screen, json_object *process, size_t indent);

/* The first `top` kernels, and one row for the rest. Shares are of all_ns. */
void gmd_draw_kernels(struct gmd_screen *screen, json_object *kernels, int64_t all_ns, size_t top);
void gmd_draw_copies(struct gmd_screen *screen, json_object *copies);

#endif
