/* The connections that were accepted: their handshakes and timeouts, and where requests go. */
#ifndef GMD_DAEMON_SERVER_SESSION_H
#define GMD_DAEMON_SERVER_SESSION_H

#include "daemon/ingest/ingest.h"
#include "daemon/query/query.h"
#include "daemon/server/decoder.h"

struct gmd_sessions {
    /* Borrowed. */
    struct gmd_core *core;
    struct gmd_ingest *ingest;
    struct gmd_queries *queries;
    const struct gmd_limits *limits;

    TAILQ_HEAD(, gmd_server_session) all;
    struct gmd_channel_queue queue;
    struct gmd_decoder decoder;
    bool is_stopping; /* Only injectors that have said Hello are still read. */
};

/* Takes over fd, unless it fails. The session frees itself once its channel has closed. */
__attribute__((warn_unused_result)) int gmd_sessions_add(struct gmd_sessions *sessions, int fd,
                                                         struct gmd_error *error);

/* Enforces the timeouts. */
void gmd_sessions_tick(struct gmd_sessions *sessions);

/* Closes those that are owed no answer, or all. Returns true once none is left. */
bool gmd_sessions_close(struct gmd_sessions *sessions, bool drops_answers);

#endif
