#include "daemon/process/watch.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/common.h"
#include "daemon/process/procfs.h"

#ifndef SYS_pidfd_open
#define SYS_pidfd_open 434
#endif

/* Up to this many are looked at on every request; more get a tenth of the time. */
#define FEW_WATCHES 256

static void end(struct gmd_watch *watch)
{
    gmd_watch_stop(watch);
    watch->on_end(watch->context);
}

static void on_poll(uv_poll_t *handle, int status, int events)
{
    (void)status;
    (void)events;
    struct gmd_watcher *watcher = handle->data;
    struct epoll_event ready[64];
    int n;
    do {
        n = epoll_wait(watcher->epoll_fd, ready, GMD_COUNT(ready), 0);
        for (int i = 0; i < n; i++) {
            struct gmd_watch *watch = ready[i].data.ptr;
            if (watch->watcher)
                end(watch);
        }
    } while (n == GMD_COUNT(ready));
}

int gmd_watcher_init(struct gmd_watcher *watcher, uv_loop_t *loop)
{
    *watcher = (struct gmd_watcher){.epoll_fd = epoll_create1(EPOLL_CLOEXEC)};
    if (watcher->epoll_fd < 0)
        return -errno;

    int r = uv_poll_init(loop, &watcher->poll, watcher->epoll_fd);
    if (r < 0) {
        close(watcher->epoll_fd);
        return r;
    }
    watcher->poll.data = watcher;
    return uv_poll_start(&watcher->poll, UV_READABLE, on_poll);
}

void gmd_watcher_close(struct gmd_watcher *watcher)
{
    uv_close((uv_handle_t *)&watcher->poll, NULL);
    close(watcher->epoll_fd);
}

void gmd_watcher_poll(struct gmd_watcher *watcher)
{
    uint64_t started_ns = gmd_now_ns();
    if (started_ns < watcher->next_poll_ns)
        return;

    size_t n_watches = 0;
    for (struct gmd_watch *watch = LIST_FIRST(&watcher->polled), *next; watch; watch = next) {
        next = LIST_NEXT(watch, link);
        gmd_watch_check(watch);
        n_watches++;
    }
    if (n_watches > FEW_WATCHES)
        watcher->next_poll_ns = started_ns + 10 * (gmd_now_ns() - started_ns);
}

int gmd_pidfd_open(uint32_t pid)
{
    long fd = syscall(SYS_pidfd_open, pid, 0);
    return fd < 0 ? -errno : (int)fd;
}

bool gmd_pid_has_ended(int pidfd, uint32_t pid, uint64_t start_ticks)
{
    if (pidfd >= 0) {
        struct pollfd process = {.fd = pidfd, .events = POLLIN};
        return poll(&process, 1, 0) > 0;
    }

    struct gmd_proc_stat stat;
    if (gmd_proc_read_stat(&stat, pid) == 0)
        return stat.has_ended || (start_ticks && stat.start_ticks != start_ticks);
    /* /proc may hide it, or we may be out of descriptors. Signal 0 only asks. */
    return kill((pid_t)pid, 0) < 0 && errno == ESRCH;
}

void gmd_watch_start(struct gmd_watch *watch, struct gmd_watcher *watcher, int pidfd)
{
    struct epoll_event event = {.events = EPOLLIN, .data.ptr = watch};
    if (pidfd >= 0 && epoll_ctl(watcher->epoll_fd, EPOLL_CTL_ADD, pidfd, &event) < 0) {
        close(pidfd);
        pidfd = -1;
    }
    watch->watcher = watcher;
    watch->pidfd = pidfd;
    if (pidfd < 0)
        LIST_INSERT_HEAD(&watcher->polled, watch, link);
}

void gmd_watch_check(struct gmd_watch *watch)
{
    if (watch->watcher && gmd_pid_has_ended(watch->pidfd, watch->pid, watch->start_ticks))
        end(watch);
}

void gmd_watch_stop(struct gmd_watch *watch)
{
    if (!watch->watcher)
        return;
    if (watch->pidfd >= 0) {
        /* Closing is not enough while a child that was just forked holds a copy. */
        epoll_ctl(watch->watcher->epoll_fd, EPOLL_CTL_DEL, watch->pidfd, NULL);
        close(watch->pidfd);
    } else {
        LIST_REMOVE(watch, link);
    }
    watch->watcher = NULL;
}
