/* Draws the answer of `kernels`. */
#ifndef GMD_CLI_RENDER_KERNEL_REPORT_H
#define GMD_CLI_RENDER_KERNEL_REPORT_H

#include "cli/render/render.h"

gmd_draw_fn gmd_draw_kernel_report;

#endif
