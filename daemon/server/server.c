#include "daemon/server/server.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/clock.h"
#include "daemon/core/discard.h"
#include "daemon/core/log.h"

/* So that a storm of connections starves none that exists. */
#define ACCEPTS_PER_TURN 64

static int open_spare(void)
{
    return open("/dev/null", O_RDONLY | O_CLOEXEC);
}

static void refuse(struct gmd_server *server, int fd, int code, const char *message)
{
    if (gmd_rate_allows(&server->log_rate, 60 * GMD_SECOND, 8, gmd_now_ns()))
        gmd_log("refused a connection: %s", message);

    struct ucred peer;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)}) == 0)
        gmd_processes_note_refusal(server->sessions.ingest->processes, (uint32_t)peer.pid, message);

    struct gmd_refusal refusal;
    struct gmd_buffer frame = {0};
    gmd_refusal_init(&refusal, code, message);
    if (gmd_frame_append(&frame, &refusal.reply.base, GMD_FRAME_MAX_BYTES) == 0)
        send(fd, frame.data, frame.size_bytes, MSG_NOSIGNAL | MSG_DONTWAIT);
    gmd_buffer_deinit(&frame);
}

static int accept_one(const struct gmd_server *server)
{
    int fd = accept4(server->listener.fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    return fd < 0 ? -errno : fd;
}

static int refuse_one(struct gmd_server *server)
{
    if (server->spare_fd < 0)
        return -EMFILE;

    close(server->spare_fd);
    int fd = accept_one(server);
    if (fd >= 0) {
        refuse(server, fd, -EMFILE,
               "gpumemd has run out of file descriptors; raise its RLIMIT_NOFILE");
        close(fd); /* Here and now, as the spare needs its number. */
    }
    server->spare_fd = open_spare();
    return fd < 0 ? fd : 0;
}

static int admit_one(struct gmd_server *server)
{
    int fd = accept_one(server);
    if (fd == -EMFILE || fd == -ENFILE)
        return refuse_one(server);
    if (fd < 0)
        return fd;

    struct gmd_error error;
    int r = gmd_sessions_add(&server->sessions, fd, &error);
    if (r < 0) {
        refuse(server, fd, r, error.message);
        gmd_discard_connection(fd);
    }
    return 0;
}

static void on_connection(uv_poll_t *handle, int status, int events)
{
    (void)events;
    struct gmd_server *server = handle->data;
    int r = status;
    for (int i = 0; i < ACCEPTS_PER_TURN && r == 0; i++)
        r = admit_one(server);

    /* The socket stays readable, so trying again at once would spin. */
    if (r < 0 && r != -EAGAIN && r != -ECONNABORTED) {
        uv_poll_stop(handle);
        server->is_paused = true;
        if (gmd_rate_allows(&server->log_rate, 60 * GMD_SECOND, 8, gmd_now_ns()))
            gmd_log("cannot accept connections for now: %s", strerror(-r));
    }
}

int gmd_server_init(struct gmd_server *server, struct gmd_core *core, struct gmd_ingest *ingest,
                    struct gmd_queries *queries, const struct gmd_limits *limits)
{
    server->sessions =
        (struct gmd_sessions){.core = core, .ingest = ingest, .queries = queries, .limits = limits};
    TAILQ_INIT(&server->sessions.all);
    gmd_channel_queue_init(&server->sessions.queue, &core->turns);
    server->spare_fd = open_spare();
    ingest->processes->untraced.socket_path = server->listener.path;

    int r = uv_poll_init(core->loop, &server->poll, server->listener.fd);
    server->poll.data = server;
    return r < 0 ? r : uv_poll_start(&server->poll, UV_READABLE, on_connection);
}

void gmd_server_tick(struct gmd_server *server)
{
    if (server->spare_fd < 0)
        server->spare_fd = open_spare();
    if (server->is_paused)
        uv_poll_start(&server->poll, UV_READABLE, on_connection);
    server->is_paused = false;
    gmd_sessions_tick(&server->sessions);
}

void gmd_server_stop(struct gmd_server *server)
{
    server->is_paused = false;
    uv_close((uv_handle_t *)&server->poll, NULL);
    gmd_listener_close(&server->listener);
    server->sessions.is_stopping = true;
}

void gmd_server_deinit(struct gmd_server *server)
{
    if (server->spare_fd >= 0)
        close(server->spare_fd);
    gmd_decoder_deinit(&server->sessions.decoder);
}
