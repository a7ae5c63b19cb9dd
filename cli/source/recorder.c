#include "cli/source/recorder.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "common/common.h"

char *gmd_capture_path(const char *pattern, uint32_t pid, uint32_t rank, struct gmd_error *error)
{
    struct utsname machine = {0};
    char *path = NULL;
    size_t length;
    FILE *out = gmd_must(open_memstream(&path, &length));
    bool is_valid = true;

    uname(&machine);
    for (const char *at = pattern; is_valid && *at; at++) {
        if (*at != '%' || *++at == '%')
            fputc(*at, out);
        else if (*at == 'h')
            fputs(machine.nodename, out);
        else if (*at == 'p' || *at == 'r')
            fprintf(out, "%u", *at == 'p' ? pid : rank);
        else
            is_valid = false;
    }
    fclose(out);
    if (is_valid)
        return gmd_must(path);

    free(path);
    gmd_error_set(error, "in '%s', %% must be followed by h, p, r or %%", pattern);
    return NULL;
}

static int explain_file_error(const struct gmd_recorder *recorder, struct gmd_error *error)
{
    return GMD_FAIL(error, -EIO, "cannot write %s: %s", recorder->path, strerror(errno));
}

static bool is_regular(int fd)
{
    struct stat status;
    return fstat(fd, &status) == 0 && S_ISREG(status.st_mode);
}

int gmd_recorder_init(struct gmd_recorder *recorder, const char *path, struct gmd_error *error)
{
    const int flags = O_WRONLY | O_CREAT | O_CLOEXEC | O_NOCTTY;
    *recorder = (struct gmd_recorder){
        .connection.fd = -1,
        .path = gmd_must(strdup(path)),
        .file_fd = -1,
        .wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
    };
    if (recorder->wake_fd < 0)
        return explain_file_error(recorder, error);

    recorder->file_fd = open(path, flags | O_EXCL, 0600);
    recorder->made_file = recorder->file_fd >= 0;
    if (recorder->file_fd < 0 && errno == EEXIST)
        recorder->file_fd = open(path, flags, 0600);
    if (recorder->file_fd < 0)
        return explain_file_error(recorder, error);

    /* Some network file systems have no locks, and that is no reason to refuse. */
    if (is_regular(recorder->file_fd) && flock(recorder->file_fd, LOCK_EX | LOCK_NB) < 0 &&
        errno == EWOULDBLOCK) {
        recorder->made_file = false;
        return GMD_FAIL(error, -EBUSY,
                        "another gpumemctl is writing %s; put %%r or %%p in the name", path);
    }
    return 0;
}

void gmd_recorder_deinit(struct gmd_recorder *recorder)
{
    if (!recorder->path)
        return;
    if (recorder->made_file && recorder->written_bytes == 0)
        unlink(recorder->path);
    if (recorder->file_fd >= 0)
        close(recorder->file_fd);
    if (recorder->wake_fd >= 0)
        close(recorder->wake_fd);
    gmd_connection_close(&recorder->connection);
    gmd_buffer_deinit(&recorder->pending);
    free(recorder->path);
    recorder->path = NULL;
}

static int receive(struct gmd_recorder *recorder, uint64_t wait_ns, struct gmd_error *error)
{
    int r = gmd_connection_receive(&recorder->connection, wait_ns, &recorder->pending, error);
    recorder->has_all = r == 1;
    return GMD_MIN(r, 0);
}

int gmd_recorder_request(struct gmd_recorder *recorder, const char *socket, uint64_t timeout_ns,
                         const Gmd__Selector *selector, bool state_only, struct gmd_error *error)
{
    Gmd__Record record = GMD__RECORD__INIT;
    record.selector = (Gmd__Selector *)selector;
    record.state_only = state_only;
    Gmd__Request request = GMD__REQUEST__INIT;
    request.body_case = GMD__REQUEST__BODY_RECORD;
    request.record = &record;

    int r = gmd_connection_open(&recorder->connection, socket, timeout_ns, error);
    if (r == 0)
        r = gmd_connection_send(&recorder->connection, &request, error);
    if (r == 0)
        r = receive(recorder, timeout_ns, error);
    recorder->is_live = !state_only;
    return r;
}

static int flush(struct gmd_recorder *recorder, struct gmd_error *error)
{
    struct gmd_buffer *pending = &recorder->pending;
    while (pending->size_bytes > 0) {
        ssize_t n_bytes = write(recorder->file_fd, pending->data, pending->size_bytes);
        if (n_bytes < 0 && errno != EINTR)
            return explain_file_error(recorder, error);
        gmd_buffer_consume(pending, (size_t)GMD_MAX(n_bytes, 0));
        recorder->written_bytes += (uint64_t)GMD_MAX(n_bytes, 0);
    }
    return 0;
}

/* A quiet job sends nothing for hours, so until the stop there is no time limit. */
static int follow(struct gmd_recorder *recorder, struct gmd_error *error)
{
    int r = 0;
    while (r == 0 && !recorder->has_all && !recorder->should_stop) {
        r = receive(recorder, 0, error);
        if (r == 0) {
            r = flush(recorder, error);
        } else if (r == -ETIMEDOUT) {
            struct pollfd fds[] = {{.fd = recorder->connection.fd, .events = POLLIN},
                                   {.fd = recorder->wake_fd, .events = POLLIN}};
            poll(fds, GMD_COUNT(fds), -1);
            r = 0;
        }
    }
    if (r < 0 || recorder->has_all)
        return r;

    Gmd__StopRecord stop = GMD__STOP_RECORD__INIT;
    Gmd__Request request = GMD__REQUEST__INIT;
    request.body_case = GMD__REQUEST__BODY_STOP_RECORD;
    request.stop_record = &stop;
    return gmd_connection_send(&recorder->connection, &request, error);
}

int gmd_recorder_write(struct gmd_recorder *recorder, struct gmd_error *error)
{
    int r = is_regular(recorder->file_fd) && ftruncate(recorder->file_fd, 0) < 0
                ? explain_file_error(recorder, error)
                : flush(recorder, error);
    if (r == 0 && recorder->is_live)
        r = follow(recorder, error);
    while (r == 0 && !recorder->has_all) {
        r = receive(recorder, recorder->connection.timeout_ns, error);
        if (r == 0)
            r = flush(recorder, error);
    }
    gmd_connection_close(&recorder->connection);

    /* A network file system reports a full quota only now. */
    if (close(recorder->file_fd) < 0 && r == 0)
        r = explain_file_error(recorder, error);
    recorder->file_fd = -1;
    return r;
}

void gmd_recorder_stop(struct gmd_recorder *recorder)
{
    int saved_errno = errno;
    recorder->should_stop = true;
    eventfd_write(recorder->wake_fd, 1);
    errno = saved_errno;
}
