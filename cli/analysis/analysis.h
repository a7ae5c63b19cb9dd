/* Works on answers before they are shown: compares two, or quiets known leaks. Main thread. */
#ifndef GMD_CLI_ANALYSIS_ANALYSIS_H
#define GMD_CLI_ANALYSIS_ANALYSIS_H

#include "cli/analysis/difference.h"
#include "cli/analysis/suppressions.h"

#endif
