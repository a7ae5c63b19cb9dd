/* Sums the rows of each kernel for the daemon. Sender thread only. */
#ifndef GMD_INJECTOR_KERNELS_TOTALS_H
#define GMD_INJECTOR_KERNELS_TOTALS_H

#include <stdbool.h>

#include "common/buffer.h"

/* Appends the totals that have changed since the last time, or all. Returns 0 or -errno. */
int gmd_launch_totals_encode(struct gmd_buffer *out, bool is_new_connection);

#endif
