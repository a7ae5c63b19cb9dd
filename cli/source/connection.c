#include "cli/source/connection.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/common.h"
#include "proto/frame.h"

/* The daemon may wait 5 s each for CUPTI, for a window's first record and for its last. */
#define WINDOW_WAITS_NS (15 * GMD_SECOND)

#define READ_BYTES (256U << 10)
#define BACKLOG_RETRY_MS 10
#define ERRNO_MAX 4095U

static int explain_silence(const struct gmd_connection *connection, struct gmd_error *error)
{
    return GMD_FAIL(error, -ETIMEDOUT,
                    "gpumemd at %s did not answer in %g s; it may be stopped or overloaded "
                    "(--timeout waits longer)",
                    connection->path, (double)connection->timeout_ns / (double)GMD_SECOND);
}

static int explain_loss(const struct gmd_connection *connection, struct gmd_error *error)
{
    return GMD_FAIL(error, -ECONNRESET, "gpumemd at %s closed the connection", connection->path);
}

int gmd_connection_open(struct gmd_connection *connection, const char *socket, uint64_t timeout_ns,
                        struct gmd_error *error)
{
    *connection = (struct gmd_connection){.fd = -1, .timeout_ns = timeout_ns};

    struct gmd_socket_paths paths;
    int r = gmd_socket_paths_init(&paths, socket);
    if (r < 0)
        return GMD_FAIL(error, r, "the socket's path is longer than %zu bytes; choose another",
                        GMD_SOCKET_PATH_BYTES - 1);

    size_t index;
    uint64_t deadline_ns = gmd_now_ns() + timeout_ns;
    while ((r = gmd_socket_connect(&paths, &index)) == -EAGAIN && gmd_now_ns() < deadline_ns)
        poll(NULL, 0, BACKLOG_RETRY_MS);
    memcpy(connection->path, paths.paths[index], sizeof(connection->path));

    if (r == -EAGAIN)
        return explain_silence(connection, error);
    if (r == -ENOENT || r == -ECONNREFUSED)
        return GMD_FAIL(error, r,
                        "no gpumemd is listening at %s%s. Start one with 'systemctl start "
                        "gpumemd' or 'gpumemd', or use 'gpumemctl run -- PROGRAM', which starts "
                        "its own",
                        paths.paths[0], paths.n_paths > 1 ? " or on your own socket" : "");
    if (r == -EPERM && index >= paths.first_own)
        return GMD_FAIL(error, r, "will not use %s: its folder is not yours alone; set --socket",
                        connection->path);
    if (r < 0)
        return GMD_FAIL(error, r, "cannot connect to gpumemd at %s: %s", connection->path,
                        strerror(-r));
    connection->fd = r;
    return 0;
}

void gmd_connection_close(struct gmd_connection *connection)
{
    if (connection->fd >= 0)
        close(connection->fd);
    connection->fd = -1;
    gmd_buffer_deinit(&connection->input);
}

static bool wait_for(int fd, short events, uint64_t deadline_ns)
{
    for (;;) {
        uint64_t now_ns = gmd_now_ns();
        struct timespec left = gmd_timespec(deadline_ns > now_ns ? deadline_ns - now_ns : 0);
        int r = ppoll(&(struct pollfd){.fd = fd, .events = events}, 1, &left, NULL);
        if (r >= 0 || errno != EINTR)
            return r > 0;
    }
}

int gmd_connection_send(struct gmd_connection *connection, Gmd__Request *request,
                        struct gmd_error *error)
{
    request->protocol_version = connection->has_spoken ? 0 : GMD_PROTOCOL_VERSION;
    connection->has_spoken = true;

    struct gmd_buffer frame = {0};
    int r = gmd_frame_append(&frame, &request->base, GMD_FRAME_MAX_BYTES);
    if (r < 0)
        return GMD_FAIL(error, r, "cannot make the request: %s", strerror(-r));

    uint64_t deadline_ns = gmd_now_ns() + connection->timeout_ns;
    while (r == 0 && frame.size_bytes > 0) {
        ssize_t n_bytes = send(connection->fd, frame.data, frame.size_bytes, MSG_NOSIGNAL);
        if (n_bytes >= 0)
            gmd_buffer_consume(&frame, (size_t)n_bytes);
        else if (errno != EAGAIN && errno != EINTR)
            break; /* The next read tells more: the daemon may have left a Refusal. */
        else if (!wait_for(connection->fd, POLLOUT, deadline_ns))
            r = explain_silence(connection, error);
    }
    gmd_buffer_deinit(&frame);
    return r;
}

static int read_more(struct gmd_connection *connection, uint64_t deadline_ns,
                     struct gmd_error *error)
{
    struct gmd_buffer *input = &connection->input;
    if (gmd_buffer_reserve(input, READ_BYTES) < 0)
        return GMD_FAIL(error, -ENOMEM, "out of memory");
    if (!wait_for(connection->fd, POLLIN, deadline_ns))
        return explain_silence(connection, error);

    ssize_t n_bytes = read(connection->fd, input->data + input->size_bytes, READ_BYTES);
    if (n_bytes > 0)
        input->size_bytes += (size_t)n_bytes;
    else if (n_bytes == 0 || (errno != EAGAIN && errno != EINTR))
        return explain_loss(connection, error);
    return 0;
}

static int read_reply(struct gmd_connection *connection, uint64_t deadline_ns, Gmd__Reply **out,
                      struct gmd_error *error)
{
    struct gmd_buffer *input = &connection->input;
    struct gmd_frame frame;
    int r;

    while ((r = gmd_frame_parse(&frame, input->data, input->size_bytes, GMD_FRAME_MAX_BYTES)) ==
           -EAGAIN) {
        r = read_more(connection, deadline_ns, error);
        if (r < 0)
            return r;
    }
    *out = r == 0 ? gmd__reply__unpack(NULL, frame.payload_bytes, frame.payload) : NULL;
    if (!*out) {
        gmd_error_set(error, "what answers at %s is not gpumemd", connection->path);
        return -EPROTO;
    }
    gmd_buffer_consume(input, frame.total_bytes);
    return 0;
}

int gmd_connection_receive(struct gmd_connection *connection, uint64_t wait_ns,
                           struct gmd_buffer *out, struct gmd_error *error)
{
    uint64_t deadline_ns = gmd_now_ns() + GMD_MIN(wait_ns, INT64_MAX);

    for (bool answered = false;;) {
        Gmd__Reply *reply = NULL;
        int r = read_reply(connection, deadline_ns, &reply, error);
        if (r != 0)
            return r;

        if (reply->body_case == GMD__REPLY__BODY_REFUSAL) {
            uint32_t code = reply->refusal->code;
            bool is_usable = code > 0 && code <= ERRNO_MAX && code != ETIMEDOUT;
            r = GMD_FAIL(error, is_usable ? -(int)code : -EIO, "%s", reply->refusal->message);
            answered = true;
        } else if (reply->body_case == GMD__REPLY__BODY_CHUNK) {
            r = reply->chunk->last ? 1 : 0;
            if (gmd_buffer_append(out, reply->chunk->data.data, reply->chunk->data.len) < 0)
                r = GMD_FAIL(error, -ENOMEM, "out of memory");
            answered = true;
        }
        gmd__reply__free_unpacked(reply, NULL);
        if (answered)
            return r;
    }
}

int gmd_connection_ask(struct gmd_connection *connection, const Gmd__Query *query,
                       struct gmd_buffer *out, struct gmd_error *error)
{
    Gmd__Request request = GMD__REQUEST__INIT;
    request.body_case = GMD__REQUEST__BODY_QUERY;
    request.query = (Gmd__Query *)query;

    int r = gmd_connection_send(connection, &request, error);
    while (r == 0)
        r = gmd_connection_receive(connection,
                                   connection->timeout_ns +
                                       (query->window_ns ? query->window_ns + WINDOW_WAITS_NS : 0),
                                   out, error);
    return GMD_MIN(r, 0);
}
