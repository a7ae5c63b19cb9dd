/* Compares two answers of `stacks`. */
#ifndef GMD_CLI_ANALYSIS_DIFFERENCE_H
#define GMD_CLI_ANALYSIS_DIFFERENCE_H

#include "cli/base/answer.h"

/*
 * Returns the answer of `diff`. Stacks match by function, file name and line, or where those are
 * missing by library name and offset, so they match across runs and installations too.
 */
json_object *gmd_difference_new(json_object *before, json_object *after);

#endif
