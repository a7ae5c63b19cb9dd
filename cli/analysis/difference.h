/* Compares two answers of `stacks`. */
#ifndef GMD_CLI_ANALYSIS_DIFFERENCE_H
#define GMD_CLI_ANALYSIS_DIFFERENCE_H

#include "cli/base/answer.h"
#include "common/error.h"

/*
 * Makes the answer of `diff`, with the top largest changes and the sum of the rest. Stacks match by
 * function, file name and line, or where those are missing by library name and offset, so they
 * match across runs and installations too. It takes both sides' groups, which may be packed.
 * Returns 0 or -EPROTO.
 */
int gmd_difference_new(json_object **out, json_object *before, json_object *after, size_t top,
                       struct gmd_error *error);

#endif
