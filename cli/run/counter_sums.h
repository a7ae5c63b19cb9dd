/* Adds up the counters of a run's processes, as the daemon does a process's launches. */
#ifndef GMD_CLI_RUN_COUNTER_SUMS_H
#define GMD_CLI_RUN_COUNTER_SUMS_H

#include "cli/base/answer.h"

/* Adds a process's COUNTERS, which may be NULL, to the run's. *sum starts as NULL. */
void gmd_sum_counters(json_object **sum, json_object *counters);

/* Adds a KERNEL's values to those of its namesakes. counters is that of the kernel's process. */
void gmd_sum_metrics(json_object *sum, json_object *kernel, json_object *counters);

#endif
