/*
 * Frames and descriptors over one socket that never blocks. A channel with little to say is read
 * as soon as it is readable; those with more take turns in a queue. Loop thread only.
 */
#ifndef GMD_DAEMON_CLIENT_CHANNEL_H
#define GMD_DAEMON_CLIENT_CHANNEL_H

#include <sys/queue.h>

#include "daemon/core/quota.h"
#include "daemon/core/turns.h"
#include "proto/frame.h"

#define GMD_CHANNEL_MAX_FDS 8

struct gmd_channel;

struct gmd_channel_callbacks {
    /* Returns false to hold the channel: the frame then comes again after gmd_channel_resume. */
    bool (*on_frame)(struct gmd_channel *channel, const struct gmd_frame *frame);
    /* The peer has sent its last frame. */
    void (*on_end)(struct gmd_channel *channel);
    /* The peer broke a rule or a limit. Must close the channel. */
    void (*on_error)(struct gmd_channel *channel, int code, const char *message);
    /* Called from the loop, never from a call into the channel. It may now be freed. */
    void (*on_closed)(struct gmd_channel *channel);
};

struct gmd_channel_queue {
    TAILQ_HEAD(, gmd_channel) channels;
    LIST_HEAD(, gmd_channel) open; /* Queued or not. */
    struct gmd_turns *turns;       /* Borrowed. */
};

struct gmd_channel {
    uv_poll_t poll;
    int fd;
    int polled_events;
    const struct gmd_channel_callbacks *callbacks;
    struct gmd_channel_queue *queue; /* Borrowed. */
    TAILQ_ENTRY(gmd_channel) link;
    LIST_ENTRY(gmd_channel) open_link;

    struct gmd_buffer input;
    struct gmd_buffer output;
    size_t sent_bytes; /* Of output. */
    int fds[GMD_CHANNEL_MAX_FDS];
    size_t n_fds;
    struct gmd_charge buffer_charge;
    struct gmd_charge descriptor_charge;

    uint64_t received_ns; /* When bytes last came. */
    /* For the owner to count up; a whole frame and a write that makes progress reset them. */
    unsigned n_input_ticks;
    unsigned n_output_ticks;

    bool is_queued;
    bool is_held;
    bool is_finishing;     /* No more can come than the socket holds. */
    bool has_ended;        /* All input has been read. */
    bool is_output_closed; /* The peer takes no more output. */
    bool is_closed;
};

void gmd_channel_queue_init(struct gmd_channel_queue *queue, struct gmd_turns *turns);

/* Reads from the queued channels in turn, for about duration_ns at most. */
void gmd_channel_queue_serve(struct gmd_channel_queue *queue, uint64_t duration_ns);

/*
 * For when the loop is held up: moves what has come into the channels' buffers, as far as there is
 * room, so that the peers can go on sending. No frame is delivered before the next turn.
 */
void gmd_channel_queue_read_ahead(struct gmd_channel_queue *queue);

/* Takes over fd, unless it fails. Call gmd_channel_read next. */
__attribute__((warn_unused_result)) int
gmd_channel_init(struct gmd_channel *channel, uv_loop_t *loop, int fd, struct gmd_user *user,
                 struct gmd_channel_queue *queue, const struct gmd_channel_callbacks *callbacks,
                 struct gmd_error *error);

/* Reads once, and goes on as more comes. Not from within a callback of any channel. */
void gmd_channel_read(struct gmd_channel *channel);

void gmd_channel_resume(struct gmd_channel *channel);

/* Shuts out further input, and reads what has been sent ahead of other channels' input. */
void gmd_channel_finish(struct gmd_channel *channel);

/* Returns the oldest descriptor that came, which is now the caller's, or -1. */
int gmd_channel_take_fd(struct gmd_channel *channel);

/* Charges for size_bytes that are about to be sent. Call it for all but short replies. */
__attribute__((warn_unused_result)) int
gmd_channel_charge_output(struct gmd_channel *channel, size_t size_bytes, struct gmd_error *error);

/* Queues a frame. Returns 0, also when the peer has gone, or -EMSGSIZE or -ENOMEM. */
__attribute__((warn_unused_result)) int gmd_channel_queue_frame(struct gmd_channel *channel,
                                                                const ProtobufCMessage *message);

/* Sends the queued frames, and goes on as the peer reads. */
void gmd_channel_send(struct gmd_channel *channel);

static inline size_t gmd_channel_unsent_bytes(const struct gmd_channel *channel)
{
    return channel->output.size_bytes - channel->sent_bytes;
}

/* True if the peer has closed its end, and has not only stopped sending. */
bool gmd_channel_is_hung_up(const struct gmd_channel *channel);

/* Drops what is unread and unsent. Safe to repeat. */
void gmd_channel_close(struct gmd_channel *channel);

#endif
