/* The answers of `gpumemctl metrics`, and the chips that they are about. Main thread. */
#ifndef GMD_CLI_METRICS_METRICS_H
#define GMD_CLI_METRICS_METRICS_H

#include "cli/base/answer.h"
#include "counters/metrics/catalogue.h"

/* Both give the answer its fields, and return 0, -EINVAL for wrong input, or another errno. */

/* pattern may be NULL. One that is a metric's whole name puts that first, with its details. */
int gmd_metrics_list(json_object *answer, struct gmd_catalogue *catalogue, const char *pattern,
                     struct gmd_error *error);

/* Uses the catalogue up. */
int gmd_metrics_count_passes(json_object *answer, struct gmd_catalogue *catalogue,
                             const char *names, struct gmd_error *error);

#endif
