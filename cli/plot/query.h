/* The timeline query, as plot and timeline put it. */
#ifndef GMD_CLI_PLOT_QUERY_H
#define GMD_CLI_PLOT_QUERY_H

#include "cli/base/command.h"
#include "cli/source/source.h"

#define GMD_OPTS_TIMELINE                                                                          \
    (GMD_OPTS_QUERY | GMD_OPT(BY) | GMD_OPT(DEPTH) | GMD_OPT(TOP) | GMD_OPT(SPACE) |               \
     GMD_OPT(FROM) | GMD_OPT(TO) | GMD_OPT(POINTS) | GMD_OPT(ID))

/* Returns GMD_EXIT_OK, or GMD_EXIT_USAGE once it has said what is wrong. */
int gmd_timeline_check_usage(const struct gmd_command *command, const struct gmd_options *options);

/* max_points gives way to --points. Returns the answer, or NULL once it has said why not. */
json_object *gmd_timeline_ask(const struct gmd_options *options, uint32_t max_points);

#endif
