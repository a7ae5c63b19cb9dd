#include "daemon/client/channel.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "common/clock.h"
#include "common/units.h"
#include "daemon/core/core.h"
#include "daemon/core/discard.h"

/* Some thousands of records, which take well under a millisecond. */
#define READ_BYTES (32 * GMD_KIB)
/* Outside the quota, so that ordinary traffic flows even when others have used it all. */
#define FREE_BUFFER_BYTES (128 * GMD_KIB)
/* About a second of a very busy job. */
#define READ_AHEAD_BYTES (4 * GMD_MIB)
/* In one message. Any that found no room would be closed inside recvmsg, on the loop. */
#define KERNEL_MAX_FDS 253

static void on_poll(uv_poll_t *handle, int status, int events);

static void update_polling(struct gmd_channel *channel)
{
    if (channel->is_closed)
        return;
    bool reads = !channel->is_queued && !channel->is_held && !channel->has_ended;
    int events = (reads ? UV_READABLE : 0) | (gmd_channel_unsent_bytes(channel) ? UV_WRITABLE : 0);
    if (events == channel->polled_events)
        return;

    channel->polled_events = events;
    if (events)
        uv_poll_start(&channel->poll, events, on_poll);
    else
        uv_poll_stop(&channel->poll);
}

static void dequeue(struct gmd_channel *channel)
{
    if (channel->is_queued)
        TAILQ_REMOVE(&channel->queue->channels, channel, link);
    channel->is_queued = false;
}

static void enqueue(struct gmd_channel *channel, bool is_urgent)
{
    if (channel->is_closed || channel->is_held || channel->has_ended)
        return;
    dequeue(channel);
    if (is_urgent)
        TAILQ_INSERT_HEAD(&channel->queue->channels, channel, link);
    else
        TAILQ_INSERT_TAIL(&channel->queue->channels, channel, link);
    channel->is_queued = true;
    gmd_turns_hurry(channel->queue->turns);
}

static uint64_t chargeable_bytes(const struct gmd_channel *channel, size_t extra_bytes)
{
    uint64_t bytes = channel->input.size_bytes + gmd_channel_unsent_bytes(channel) + extra_bytes;
    return bytes > FREE_BUFFER_BYTES ? bytes - FREE_BUFFER_BYTES : 0;
}

/* Gives the room back too: with thousands of channels, idle buffers would add up. */
static void consume(struct gmd_buffer *buffer, size_t size_bytes)
{
    if (size_bytes == 0)
        return;
    gmd_buffer_consume(buffer, size_bytes);
    if (buffer->size_bytes == 0) {
        gmd_buffer_deinit(buffer);
        return;
    }
    uint8_t *data = realloc(buffer->data, buffer->size_bytes);
    if (data) {
        buffer->data = data;
        buffer->capacity_bytes = buffer->size_bytes;
    }
}

static void flush(struct gmd_channel *channel)
{
    size_t unsent_bytes = gmd_channel_unsent_bytes(channel);
    if (unsent_bytes == 0)
        return;

    ssize_t n = send(channel->fd, channel->output.data + channel->sent_bytes, unsent_bytes,
                     MSG_NOSIGNAL | MSG_DONTWAIT);
    if (n < 0 && (errno == EAGAIN || errno == EINTR))
        return;

    /* What a dead peer sent is still to be read, so a failed write closes nothing. */
    channel->is_output_closed = n < 0;
    channel->sent_bytes += n < 0 ? unsent_bytes : (size_t)n;
    channel->n_output_ticks = 0;
    if (channel->sent_bytes >= channel->output.size_bytes / 2) {
        consume(&channel->output, channel->sent_bytes);
        channel->sent_bytes = 0;
    }
    gmd_charge_lower(&channel->buffer_charge, chargeable_bytes(channel, 0));
}

static int keep_fds(struct gmd_channel *channel, struct msghdr *message, struct gmd_error *error)
{
    int r = 0;
    for (struct cmsghdr *header = CMSG_FIRSTHDR(message); header;
         header = CMSG_NXTHDR(message, header)) {
        if (header->cmsg_level != SOL_SOCKET || header->cmsg_type != SCM_RIGHTS)
            continue;
        for (size_t i = 0; i < (header->cmsg_len - CMSG_LEN(0)) / sizeof(int); i++) {
            int fd;
            memcpy(&fd, CMSG_DATA(header) + i * sizeof(int), sizeof(int));
            if (r == 0 && channel->n_fds == GMD_CHANNEL_MAX_FDS)
                r = GMD_FAIL(error, -EPROTO, "descriptors came that no frame accounts for");
            if (r == 0)
                r = gmd_charge_set(&channel->descriptor_charge, channel->n_fds + 2, error);
            if (r == 0)
                channel->fds[channel->n_fds++] = fd;
            else
                gmd_discard(fd);
        }
    }
    return r;
}

/* Returns the number of bytes, 0 at the end, -EAGAIN, or a negative errno with error filled in. */
static ssize_t receive(struct gmd_channel *channel, struct gmd_error *error)
{
    uint8_t data[READ_BYTES];
    union {
        struct cmsghdr aligned;
        char bytes[CMSG_SPACE(sizeof(int) * KERNEL_MAX_FDS)];
    } control;
    struct iovec vector = {.iov_base = data, .iov_len = sizeof(data)};
    struct msghdr message = {.msg_iov = &vector,
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof(control)};

    ssize_t n = recvmsg(channel->fd, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    if (n < 0 && errno == EAGAIN)
        return channel->is_finishing ? 0 : -EAGAIN;
    if (n <= 0)
        return 0;

    channel->received_ns = gmd_now_ns();
    int r = keep_fds(channel, &message, error);
    if (r < 0)
        return r;
    if (gmd_buffer_append(&channel->input, data, (size_t)n) < 0)
        return GMD_NO_MEMORY(error);
    return n;
}

static int deliver(struct gmd_channel *channel, struct gmd_error *error)
{
    struct gmd_buffer *input = &channel->input;
    size_t offset = 0;
    while (offset < input->size_bytes && !channel->is_closed) {
        struct gmd_frame frame;
        int r = gmd_frame_parse(&frame, input->data + offset, input->size_bytes - offset,
                                GMD_FRAME_MAX_BYTES);
        if (r == -EAGAIN)
            break;
        if (r < 0)
            return GMD_FAIL(error, r, "a frame is larger than the limit of %s",
                            gmd_format_size(GMD_FRAME_MAX_BYTES).text);

        channel->n_input_ticks = 0;
        channel->is_held = !channel->callbacks->on_frame(channel, &frame);
        if (channel->is_held)
            break;
        offset += frame.total_bytes;
    }
    consume(input, offset);
    if (input->size_bytes <= FREE_BUFFER_BYTES) {
        gmd_charge_lower(&channel->buffer_charge, chargeable_bytes(channel, 0));
        return 0;
    }
    return gmd_charge_set(&channel->buffer_charge, chargeable_bytes(channel, 0), error);
}

void gmd_channel_read(struct gmd_channel *channel)
{
    struct gmd_error error;

    /* Frames that were held come first: they are owed an answer as of when they came. */
    int r = deliver(channel, &error);
    ssize_t n = -EAGAIN;
    if (r == 0 && !channel->is_held && !channel->is_closed) {
        n = receive(channel, &error);
        if (n > 0)
            r = deliver(channel, &error);
        else if (n != -EAGAIN)
            r = (int)n;
    }
    if (channel->is_closed)
        return;

    dequeue(channel);
    if (r < 0) {
        channel->callbacks->on_error(channel, r, error.message);
    } else if (n == 0) {
        channel->has_ended = true;
        channel->callbacks->on_end(channel);
    } else if (n == READ_BYTES || channel->is_finishing) {
        enqueue(channel, channel->is_finishing);
    }
    update_polling(channel);
}

static void on_poll(uv_poll_t *handle, int status, int events)
{
    struct gmd_channel *channel = handle->data;
    if (status < 0) {
        /* The peer closed with our output unread. libuv has stopped polling. */
        channel->polled_events = 0;
        flush(channel);
        gmd_channel_finish(channel);
        return;
    }

    if (events & UV_WRITABLE)
        flush(channel);
    if ((events & UV_READABLE) && !channel->is_queued)
        gmd_channel_read(channel);
    update_polling(channel);
}

void gmd_channel_queue_init(struct gmd_channel_queue *queue, struct gmd_turns *turns)
{
    TAILQ_INIT(&queue->channels);
    LIST_INIT(&queue->open);
    queue->turns = turns;
}

void gmd_channel_queue_serve(struct gmd_channel_queue *queue, uint64_t duration_ns)
{
    uint64_t deadline_ns = gmd_now_ns() + duration_ns;
    while (!TAILQ_EMPTY(&queue->channels)) {
        gmd_channel_read(TAILQ_FIRST(&queue->channels));
        if (gmd_now_ns() >= deadline_ns) {
            gmd_turns_hurry(queue->turns);
            break;
        }
    }
}

/* Descriptors are few for a channel, and only delivering their frames frees their places. */
static bool has_room_ahead(struct gmd_channel *channel)
{
    uint64_t bytes = chargeable_bytes(channel, READ_BYTES);
    uint64_t charged_bytes = channel->buffer_charge.amount;

    return channel->n_fds == 0 && channel->input.size_bytes < READ_AHEAD_BYTES &&
           (bytes <= charged_bytes ||
            gmd_charge_try_add_spare(&channel->buffer_charge, bytes - charged_bytes));
}

static void read_ahead(struct gmd_channel *channel)
{
    struct gmd_error error;
    size_t old_bytes = channel->input.size_bytes;
    ssize_t n = READ_BYTES;

    while (n == READ_BYTES && has_room_ahead(channel))
        n = receive(channel, &error);
    gmd_charge_lower(&channel->buffer_charge, chargeable_bytes(channel, 0));
    if (n < 0 && n != -EAGAIN) {
        channel->callbacks->on_error(channel, (int)n, error.message);
    } else if (channel->input.size_bytes > old_bytes && !channel->is_queued) {
        enqueue(channel, false);
        update_polling(channel);
    }
}

void gmd_channel_queue_read_ahead(struct gmd_channel_queue *queue)
{
    struct gmd_channel *channel;
    LIST_FOREACH (channel, &queue->open, open_link) {
        if (!channel->is_closed && !channel->is_held && !channel->has_ended)
            read_ahead(channel);
    }
}

int gmd_channel_init(struct gmd_channel *channel, uv_loop_t *loop, int fd, struct gmd_user *user,
                     struct gmd_channel_queue *queue, const struct gmd_channel_callbacks *callbacks,
                     struct gmd_error *error)
{
    *channel = (struct gmd_channel){
        .fd = fd,
        .callbacks = callbacks,
        .queue = queue,
        .buffer_charge = {.user = user, .resource = GMD_RESOURCE_BUFFER_BYTES},
        .descriptor_charge = {.user = user, .resource = GMD_RESOURCE_DESCRIPTORS},
    };
    int r = gmd_charge_set(&channel->descriptor_charge, 1, error);
    if (r < 0)
        return r;

    r = uv_poll_init(loop, &channel->poll, fd);
    if (r < 0) {
        gmd_charge_release(&channel->descriptor_charge);
        return GMD_FAIL(error, r, "gpumemd cannot poll the connection: %s", uv_strerror(r));
    }
    channel->poll.data = channel;
    LIST_INSERT_HEAD(&queue->open, channel, open_link);
    return 0;
}

void gmd_channel_resume(struct gmd_channel *channel)
{
    if (!channel->is_held)
        return;
    channel->is_held = false;
    enqueue(channel, true);
}

void gmd_channel_finish(struct gmd_channel *channel)
{
    if (channel->is_closed)
        return;
    if (!channel->is_finishing)
        shutdown(channel->fd, SHUT_RD);
    channel->is_finishing = true;
    enqueue(channel, true);
}

int gmd_channel_take_fd(struct gmd_channel *channel)
{
    if (channel->n_fds == 0)
        return -1;
    int fd = channel->fds[0];
    channel->n_fds--;
    memmove(channel->fds, channel->fds + 1, channel->n_fds * sizeof(int));
    gmd_charge_lower(&channel->descriptor_charge, channel->n_fds + 1);
    return fd;
}

int gmd_channel_charge_output(struct gmd_channel *channel, size_t size_bytes,
                              struct gmd_error *error)
{
    return gmd_charge_set(&channel->buffer_charge, chargeable_bytes(channel, size_bytes), error);
}

int gmd_channel_queue_frame(struct gmd_channel *channel, const ProtobufCMessage *message)
{
    if (channel->is_closed || channel->is_output_closed)
        return 0;
    return gmd_frame_append(&channel->output, message, GMD_FRAME_MAX_BYTES);
}

void gmd_channel_send(struct gmd_channel *channel)
{
    if (!channel->is_closed && !(channel->polled_events & UV_WRITABLE))
        flush(channel);
    update_polling(channel);
}

bool gmd_channel_is_hung_up(const struct gmd_channel *channel)
{
    struct pollfd peer = {.fd = channel->fd};
    return channel->is_output_closed || poll(&peer, 1, 0) > 0;
}

static void on_closed(uv_handle_t *handle)
{
    struct gmd_channel *channel = handle->data;
    LIST_REMOVE(channel, open_link);
    gmd_discard_connection(channel->fd);
    for (size_t i = 0; i < channel->n_fds; i++)
        gmd_discard(channel->fds[i]);
    gmd_buffer_deinit(&channel->input);
    gmd_buffer_deinit(&channel->output);
    gmd_charge_release(&channel->buffer_charge);
    gmd_charge_release(&channel->descriptor_charge);
    gmd_turns_hurry(channel->queue->turns);
    channel->callbacks->on_closed(channel);
}

void gmd_channel_close(struct gmd_channel *channel)
{
    if (channel->is_closed)
        return;
    channel->is_closed = true;
    dequeue(channel);
    uv_close((uv_handle_t *)&channel->poll, on_closed);
}
