/*
 * One connection to the daemon's socket: who is at its other end, and what can be sent there. It
 * knows nothing of what the requests mean. Loop thread only.
 */
#ifndef GMD_DAEMON_CLIENT_CLIENT_H
#define GMD_DAEMON_CLIENT_CLIENT_H

#include "daemon/client/channel.h"
#include "daemon/core/core.h"

/* As the kernel says. */
struct gmd_peer {
    uint32_t pid; /* 0 if the peer is outside the daemon's PID namespace. */
    struct gmd_viewer viewer;
};

struct gmd_client {
    struct gmd_channel channel; /* First, so that a channel's callback can cast it. */
    struct gmd_peer peer;
    struct gmd_user *user; /* Borrowed; the charge keeps it alive. */
    struct gmd_charge charge;
    char *refused_because; /* Owned; NULL unless the daemon ended the connection. */
};

struct gmd_refusal {
    Gmd__Reply reply;
    Gmd__Refusal body;
};

/* code is a negative errno. The message is borrowed. */
void gmd_refusal_init(struct gmd_refusal *refusal, int code, const char *message);

/* Takes over fd, unless it fails. Call gmd_channel_read next. */
__attribute__((warn_unused_result)) int
gmd_client_init(struct gmd_client *client, struct gmd_core *core, int fd,
                struct gmd_channel_queue *queue, const struct gmd_channel_callbacks *callbacks,
                struct gmd_error *error);

/* Call once the channel has closed. */
void gmd_client_deinit(struct gmd_client *client);

/* Sends a short reply, and ends the connection of a client that has long stopped reading. */
void gmd_client_reply(struct gmd_client *client, const Gmd__Reply *reply);

/* The same for an Ack. */
void gmd_client_acknowledge(struct gmd_client *client, uint64_t id, int64_t driver_bytes,
                            bool is_late);

/* Sends data, which has been charged for, as Chunks. Returns 0, or -ENOMEM after which only a
 * Refusal may follow. */
__attribute__((warn_unused_result)) int gmd_client_send_chunks(struct gmd_client *client,
                                                               const struct gmd_buffer *data,
                                                               bool is_last,
                                                               struct gmd_error *error);

/* Sends a Refusal that ends a query. */
void gmd_client_decline(struct gmd_client *client, int code, const char *message);

/* Sends a Refusal, logs it and ends the connection. */
void gmd_client_refuse(struct gmd_client *client, int code, const char *message);

#endif
