/*
 * The daemon's socket. It accepts connections, refuses those that there is no room for, and passes
 * each request to the service that it is for. Loop thread only.
 */
#ifndef GMD_DAEMON_SERVER_SERVER_H
#define GMD_DAEMON_SERVER_SERVER_H

#include "daemon/server/listener.h"
#include "daemon/server/session.h"

struct gmd_server {
    struct gmd_listener listener;
    uv_poll_t poll;
    int spare_fd; /* Given up to accept and refuse a client when descriptors have run out. */
    bool is_paused;
    struct gmd_rate log_rate;
    struct gmd_sessions sessions;
};

/* Open the listener first. The services are borrowed. */
__attribute__((warn_unused_result)) int
gmd_server_init(struct gmd_server *server, struct gmd_core *core, struct gmd_ingest *ingest,
                struct gmd_queries *queries, const struct gmd_limits *limits);
void gmd_server_tick(struct gmd_server *server);

/* From now on it takes no connection and no query. */
void gmd_server_stop(struct gmd_server *server);
void gmd_server_deinit(struct gmd_server *server);

#endif
