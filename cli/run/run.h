/*
 * Starts a traced job and reports on it, for `run` and `env`. All but the watch runs on the main
 * thread, or in its signal handlers.
 */
#ifndef GMD_CLI_RUN_RUN_H
#define GMD_CLI_RUN_RUN_H

#include "cli/run/checks.h"
#include "cli/run/child.h"
#include "cli/run/counters.h"
#include "cli/run/cupti_notice.h"
#include "cli/run/environment.h"
#include "cli/run/failure_capture.h"
#include "cli/run/limits.h"
#include "cli/run/own_daemon.h"
#include "cli/run/results.h"
#include "cli/run/summary.h"
#include "cli/run/unseen.h"

#endif
