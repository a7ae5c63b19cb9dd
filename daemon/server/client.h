/* One connection: its handshake, and where its requests go. */
#ifndef GMD_CLIENT_H
#define GMD_CLIENT_H

#include "daemon/process/peer.h"
#include "daemon/server/channel.h"

struct gmd_daemon;

struct gmd_client {
    struct gmd_channel channel; /* First, so that a channel's callback can cast it. */
    struct gmd_daemon *daemon;
    TAILQ_ENTRY(gmd_client) link;
    struct gmd_peer peer;
    struct gmd_user *user; /* Borrowed; the charge keeps it alive. */
    struct gmd_charge charge;
    bool is_welcomed;
    char *refused_because; /* Owned; NULL unless the daemon ended the connection. */

    struct gmd_query *query; /* Owned; the one being answered. */

    struct gmd_process *process; /* Borrowed; an injector's, from its Hello on. */
    TAILQ_ENTRY(gmd_client) process_link;
    bool is_reporting; /* The model has taken its Hello. */
    bool is_measuring;
    uint64_t asked_ns; /* Only a reading begun since then answers its Measure or Oom. */
    LIST_ENTRY(gmd_client) measuring_link;
};

struct gmd_refusal {
    Gmd__Reply reply;
    Gmd__Refusal body;
};

/* code is a negative errno. The message is borrowed. */
void gmd_refusal_init(struct gmd_refusal *refusal, int code, const char *message);

/* Takes over fd, unless it fails. The client frees itself once its channel has closed. */
__attribute__((warn_unused_result)) int gmd_client_start(struct gmd_daemon *daemon, int fd,
                                                         struct gmd_error *error);

/* Enforces the timeouts. */
void gmd_client_tick(struct gmd_client *client);

/* Sends a short reply, and ends the connection of a client that has long stopped reading. */
void gmd_client_reply(struct gmd_client *client, const Gmd__Reply *reply);

/* Sends data, which has been charged for, as Chunks. Returns 0, or -ENOMEM after which only a
 * Refusal may follow. */
__attribute__((warn_unused_result)) int gmd_client_send_chunks(struct gmd_client *client,
                                                               const struct gmd_buffer *data,
                                                               bool is_last,
                                                               struct gmd_error *error);

/* Sends a Refusal that ends a query. */
void gmd_client_decline(struct gmd_client *client, int code, const char *message);

#endif
