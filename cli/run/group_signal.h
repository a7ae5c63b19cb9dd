/*
 * Tells a signal that was sent to our whole process group from one sent to us, which the kernel
 * does not. Two idle children collect signals, one inside the group and one outside it. Only a
 * group's signal reaches the first and not the second; one sent by program name reaches both.
 */
#ifndef GMD_CLI_RUN_GROUP_SIGNAL_H
#define GMD_CLI_RUN_GROUP_SIGNAL_H

#include <signal.h>
#include <stdbool.h>

/* Call it with every signal blocked, before making any thread. If it fails, nothing is seen. */
void gmd_group_signal_start(char **job_argv);

/*
 * False when in doubt. Call it for every signal that is caught, and for one at a time.
 * Async-signal-safe.
 */
bool gmd_group_signal_matches(const siginfo_t *info);

void gmd_group_signal_stop(void);

#endif
