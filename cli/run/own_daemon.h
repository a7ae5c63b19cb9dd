/* Finds a daemon for `run`, or starts one. */
#ifndef GMD_CLI_RUN_OWN_DAEMON_H
#define GMD_CLI_RUN_OWN_DAEMON_H

#include "cli/source/connection.h"

/*
 * Connects as gmd_connection_open does. If nothing listens, first starts a daemon on socket, or
 * with NULL on the user's own. That daemon serves other runs too, and leaves when it is idle.
 */
int gmd_own_daemon_connect(struct gmd_connection *connection, const char *socket,
                           uint64_t timeout_ns, struct gmd_error *error);

#endif
