/* A client's connection to the daemon. Every function that fails fills error in. */
#ifndef GMD_CLI_SOURCE_CONNECTION_H
#define GMD_CLI_SOURCE_CONNECTION_H

#include "cli/base/message.h"
#include "common/socket_path.h"

struct gmd_connection {
    int fd; /* -1 when closed. */
    char path[GMD_SOCKET_PATH_BYTES];
    uint64_t timeout_ns; /* The longest silence to bear. */
    bool has_spoken;
    struct gmd_buffer input;
};

/*
 * Connects to socket, or with NULL to the default one. Returns 0; -ENOENT or -ECONNREFUSED if no
 * daemon listens; or another negative errno. The connection may be closed either way.
 */
int gmd_connection_open(struct gmd_connection *connection, const char *socket, uint64_t timeout_ns,
                        struct gmd_error *error);
void gmd_connection_close(struct gmd_connection *connection);

int gmd_connection_send(struct gmd_connection *connection, Gmd__Request *request,
                        struct gmd_error *error);

/*
 * Appends the next Chunk's data to out, waiting for wait_ns at most. Returns 1 after the last
 * chunk, 0 after another, a Refusal's code, -ECONNRESET if the daemon is gone, or -ETIMEDOUT,
 * after which it may be called again.
 */
int gmd_connection_receive(struct gmd_connection *connection, uint64_t wait_ns,
                           struct gmd_buffer *out, struct gmd_error *error);

/* Sends the query, and appends its whole answer to out. Errors as above. */
int gmd_connection_ask(struct gmd_connection *connection, const Gmd__Query *query,
                       struct gmd_buffer *out, struct gmd_error *error);

#endif
