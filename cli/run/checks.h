/* --fail-above and --error-exitcode. A check passes only on figures that are known. */
#ifndef GMD_CLI_RUN_CHECKS_H
#define GMD_CLI_RUN_CHECKS_H

#include "cli/base/base.h"
#include "cli/render/screen.h"

/*
 * Gives the summary its "checks": [{"name", "result", "reason"}], where the result is "passed",
 * "failed" or "unknown". Returns whether all passed.
 */
bool gmd_checks_judge(json_object *summary, const struct gmd_options *options);

/* The same for an answer of `diff`, whose growth --fail-above limits. */
bool gmd_checks_judge_difference(json_object *difference, const struct gmd_options *options);

void gmd_draw_checks(struct gmd_screen *screen, json_object *checks);

#endif
