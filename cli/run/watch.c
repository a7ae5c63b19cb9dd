#include "cli/run/watch.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "cli/base/message.h"
#include "cli/run/environment.h"
#include "common/clock.h"
#include "common/common.h"
#include "common/run_notice.h"
#include "common/thread.h"

/* The driver takes some 200 ms to make a context. */
#define CLOSE_INTERVAL_NS (20 * GMD_MS)
#define INTERVAL_NS (250 * GMD_MS)
/* Scans take at most this fraction of one core. */
#define CLOSE_REST_FACTOR 20
#define REST_FACTOR 1000
/* Far longer than a busy host keeps a thread waiting. */
#define BLIND_NS (2 * GMD_SECOND)
/* Or the rest after one costly scan would itself make the checks unknown. */
#define CLOSE_REST_MAX_NS (BLIND_NS / 4)
#define STRAGGLER_WAIT_NS GMD_SECOND
#define NOTICES_PER_TURN 4096

static int listen_for_notices(const char *token)
{
    struct sockaddr_un address;
    socklen_t address_bytes = gmd_run_notice_address(&address, token);
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    if (fd >= 0 && (setsockopt(fd, SOL_SOCKET, SO_PASSCRED, &(int){1}, sizeof(int)) < 0 ||
                    bind(fd, (struct sockaddr *)&address, address_bytes) < 0)) {
        close(fd);
        return -1;
    }
    return fd;
}

/* Returns false if none waits. */
static bool take_notice(struct gmd_run_watch *watch)
{
    struct gmd_run_notice notice;
    union {
        char bytes[CMSG_SPACE(sizeof(struct ucred))];
        struct cmsghdr header;
    } control = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){&notice, sizeof(notice)},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof(control)};

    ssize_t n_bytes = recvmsg(watch->notice_fd, &message, MSG_CMSG_CLOEXEC);
    if (n_bytes != sizeof(notice) || strncmp(notice.token, watch->token, sizeof(notice.token)) != 0)
        return n_bytes >= 0;

    struct ucred sender = {0};
    if (control.header.cmsg_type == SCM_CREDENTIALS)
        memcpy(&sender, control.bytes + CMSG_LEN(0), sizeof(sender));
    notice.command[sizeof(notice.command) - 1] = '\0';
    notice.untraced_reason[sizeof(notice.untraced_reason) - 1] = '\0';

    json_object *kept = gmd_object_new();
    gmd_set_int(kept, "pid", sender.pid > 0 ? (uint32_t)sender.pid : notice.own_pid);
    gmd_set_int(kept, "own_pid", notice.own_pid);
    gmd_set_text(kept, "command", notice.command);
    gmd_set_text(kept, "reason", notice.untraced_reason);
    gmd_append(watch->notices, kept);
    gmd_descendants_note_notice(&watch->tree, (uint32_t)sender.pid);
    return true;
}

static void take_notices(struct gmd_run_watch *watch)
{
    for (int i = 0; i < NOTICES_PER_TURN && take_notice(watch); i++)
        continue;
}

static void note_gap(struct gmd_run_watch *watch)
{
    uint64_t now_ns = gmd_now_ns();
    if (watch->is_for_checks && watch->scanned_ns && now_ns - watch->scanned_ns > BLIND_NS)
        gmd_error_set(&watch->doubt,
                      "gpumemctl was held up for %.0f s, and could not follow the job's processes",
                      (double)(now_ns - watch->scanned_ns) / (double)GMD_SECOND);
    watch->scanned_ns = now_ns;
}

uint64_t gmd_run_watch_rest_ns(bool is_close, uint64_t cpu_ns)
{
    if (!is_close)
        return GMD_MAX(INTERVAL_NS, cpu_ns * REST_FACTOR);
    return GMD_MIN(GMD_MAX(CLOSE_INTERVAL_NS, cpu_ns * CLOSE_REST_FACTOR), CLOSE_REST_MAX_NS);
}

/* Returns when the next one is due. */
static uint64_t scan(struct gmd_run_watch *watch)
{
    uint64_t cpu_ns = gmd_clock_ns(CLOCK_THREAD_CPUTIME_ID);
    note_gap(watch);
    take_notices(watch);
    if (watch->has_tree)
        gmd_descendants_scan(&watch->tree);
    cpu_ns = gmd_clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns;
    return gmd_now_ns() + gmd_run_watch_rest_ns(gmd_run_watch_is_close(watch), cpu_ns);
}

/* Returns true if it was told to stop first. stop_fd may be -1. */
static bool rest_until(struct gmd_run_watch *watch, uint64_t due_ns, int stop_fd)
{
    for (uint64_t now_ns; (now_ns = gmd_now_ns()) < due_ns;) {
        struct pollfd fds[] = {{stop_fd, POLLIN, 0}, {watch->notice_fd, POLLIN, 0}};
        struct timespec left = gmd_timespec(due_ns - now_ns);
        ppoll(fds, GMD_COUNT(fds), &left, NULL);
        if (fds[0].revents)
            return true;
        take_notices(watch);
    }
    return false;
}

static void *follow(void *context)
{
    struct gmd_run_watch *watch = context;
    while (!rest_until(watch, scan(watch), watch->stop_fd))
        continue;

    uint64_t deadline_ns = gmd_now_ns() + (watch->is_for_checks ? STRAGGLER_WAIT_NS : 0);
    for (;;) {
        uint64_t due_ns = scan(watch);
        /* One scan can miss a child whose parent ends meanwhile. */
        if (watch->tree.n_running == 0)
            due_ns = scan(watch);
        if (watch->tree.n_running == 0 || gmd_now_ns() >= deadline_ns)
            return NULL;
        rest_until(watch, GMD_MIN(due_ns, deadline_ns), -1);
    }
}

struct gmd_run_watch *gmd_run_watch_new(uint32_t job_pid, const char *injector, const char *token,
                                        bool is_for_checks)
{
    struct gmd_run_watch *watch = gmd_must(malloc(sizeof(*watch)));
    *watch = (struct gmd_run_watch){.token = token,
                                    .is_for_checks = is_for_checks,
                                    .notice_fd = listen_for_notices(token),
                                    .stop_fd = eventfd(0, EFD_CLOEXEC),
                                    .notices = gmd_list_new()};
    watch->has_tree = gmd_descendants_init(&watch->tree, job_pid,
                                           gmd_sprintf(GMD_INJECTION_VARIABLE "=%s", injector),
                                           gmd_sprintf("GPUMEM_RUN=%s", token));
    if (!watch->has_tree)
        gmd_error_set(&watch->doubt, "/proc does not show the job's processes");
    else if (watch->notice_fd < 0)
        gmd_error_set(&watch->doubt, "there is no socket to hear the job's processes on");
    else if (is_for_checks && prctl(PR_SET_CHILD_SUBREAPER, 1) < 0)
        gmd_error_set(&watch->doubt, "processes that detach cannot be followed: %s",
                      strerror(errno));
    return watch;
}

void gmd_run_watch_start(struct gmd_run_watch *watch)
{
    if (!watch)
        return;
    int r = watch->stop_fd < 0 ? -EMFILE
                               : gmd_thread_start(&watch->thread, "gpumem-watch", follow, watch);
    watch->is_running = r == 0;
    if (r < 0)
        gmd_error_set(&watch->doubt, "the job's processes cannot be followed: %s", strerror(-r));
}

void gmd_run_watch_stop(struct gmd_run_watch *watch)
{
    if (!watch || !watch->is_running)
        return;
    eventfd_write(watch->stop_fd, 1);
    pthread_join(watch->thread, NULL);
    watch->is_running = false;
}

void gmd_run_watch_free(struct gmd_run_watch *watch)
{
    if (!watch)
        return;
    gmd_run_watch_stop(watch);
    if (watch->notice_fd >= 0)
        close(watch->notice_fd);
    if (watch->stop_fd >= 0)
        close(watch->stop_fd);
    gmd_descendants_deinit(&watch->tree);
    json_object_put(watch->notices);
    free(watch);
}
