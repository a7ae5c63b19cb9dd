/* Chooses which launches are timed, at random and within a fixed budget. */
#ifndef GMD_INJECTOR_KERNELS_SAMPLING_H
#define GMD_INJECTOR_KERNELS_SAMPLING_H

#include "injector/kernels/rows.h"

/*
 * For a launch that is due, on the job's thread. Sets when the next one is. Returns the weight of
 * its time, or 0 if it is not to be timed after all.
 */
uint64_t gmd_sampling_take(struct gmd_kernel_row *row, bool may_time, uint64_t now_ns);

/* The rest are the prober's. */

void gmd_sampling_add_time(struct gmd_kernel_row *row, uint64_t duration_ns, uint64_t weight);

/* Now and then shares the budget out anew among the rows that are in use. */
void gmd_sampling_plan(uint64_t now_ns);

#endif
