/* --fail-above and --error-exitcode. A check passes only on figures that are known. */
#ifndef GMD_CLI_RUN_CHECKS_H
#define GMD_CLI_RUN_CHECKS_H

#include "cli/base/base.h"

/*
 * Gives the summary its "checks": [{"name", "result", "reason"}], where the result is "passed",
 * "failed" or "unknown". Returns whether all passed.
 */
bool gmd_checks_judge(json_object *summary, const struct gmd_options *options);

#endif
