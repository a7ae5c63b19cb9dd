/* The listening socket, and the lock beside it that keeps a second daemon away. */
#ifndef GMD_DAEMON_SERVER_LISTENER_H
#define GMD_DAEMON_SERVER_LISTENER_H

#include "common/error.h"
#include "common/socket_path.h"

struct gmd_listener {
    int fd;
    int lock_fd; /* -1 when the socket is systemd's. */
    char path[GMD_SOCKET_PATH_BYTES];
};

/*
 * Takes systemd's socket if one was passed, else listens on chosen, or on the default path if that
 * is NULL. Returns 0, -EADDRINUSE if a daemon is there, or another negative errno.
 */
__attribute__((warn_unused_result)) int
gmd_listener_open(struct gmd_listener *listener, const char *chosen, struct gmd_error *error);

/* Removes the files that gmd_listener_open made. Safe to repeat. */
void gmd_listener_close(struct gmd_listener *listener);

#endif
