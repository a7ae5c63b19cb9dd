/* systemd's protocols for readiness, the watchdog and socket activation, without libsystemd. */
#ifndef GMD_DAEMON_CORE_SYSTEMD_H
#define GMD_DAEMON_CORE_SYSTEMD_H

#include <stdint.h>

/* Sends a state such as "READY=1", if a service manager listens. Never blocks. */
void gmd_systemd_notify(const char *state);

/* The time within which "WATCHDOG=1" is due, or 0 without a watchdog. */
uint64_t gmd_systemd_watchdog_ns(void);

/* Returns the listening socket that was passed in, -ENOENT if none was, or -EINVAL. */
int gmd_systemd_socket(void);

#endif
