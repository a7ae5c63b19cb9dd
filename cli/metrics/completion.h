/* Completes the names of metrics and chips. It loads no CUPTI, and so offers none of its names. */
#ifndef GMD_CLI_METRICS_COMPLETION_H
#define GMD_CLI_METRICS_COMPLETION_H

#include "cli/base/options.h"

/* Prints candidates for word, as gmd_complete does; none for an option that takes no such name. */
void gmd_metrics_offer_values(enum gmd_option option, const char *word);

#endif
