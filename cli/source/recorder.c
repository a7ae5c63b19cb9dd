#include "cli/source/recorder.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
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

int gmd_recorder_init(struct gmd_recorder *recorder, const char *path, uint64_t max_bytes,
                      struct gmd_error *error)
{
    *recorder = (struct gmd_recorder){.connection.fd = -1, .wake_fd = -1};

    int r = gmd_capture_file_init(&recorder->file, path, max_bytes, error);
    if (r == 0 && (recorder->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0)
        r = GMD_FAIL(error, -EIO, "cannot record: %s", strerror(errno));
    return r;
}

void gmd_recorder_deinit(struct gmd_recorder *recorder)
{
    if (!recorder->file.path)
        return;
    if (recorder->wake_fd >= 0)
        close(recorder->wake_fd);
    gmd_connection_close(&recorder->connection);
    gmd_buffer_deinit(&recorder->pending);
    gmd_capture_file_deinit(&recorder->file);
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
    return gmd_capture_file_write(&recorder->file, &recorder->pending, error);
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
    int r = gmd_capture_file_begin(&recorder->file, error);
    if (r == 0)
        r = flush(recorder, error);
    if (r == 0 && recorder->is_live)
        r = follow(recorder, error);
    while (r == 0 && !recorder->has_all) {
        r = receive(recorder, recorder->connection.timeout_ns, error);
        if (r == 0)
            r = flush(recorder, error);
    }
    gmd_connection_close(&recorder->connection);
    return gmd_capture_file_finish(&recorder->file, r, error);
}

void gmd_recorder_stop(struct gmd_recorder *recorder)
{
    int saved_errno = errno;
    recorder->should_stop = true;
    eventfd_write(recorder->wake_fd, 1);
    errno = saved_errno;
}
