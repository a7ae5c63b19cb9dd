/* Sees processes end: through a pidfd, or where there is none by polling /proc. Loop thread only.
 */
#ifndef GMD_DAEMON_PROCESS_WATCH_H
#define GMD_DAEMON_PROCESS_WATCH_H

#include <stdbool.h>
#include <sys/queue.h>
#include <uv.h>

struct gmd_watcher {
    int epoll_fd; /* Holds the pidfds, so that a watch needs no handle of its own. */
    uv_poll_t poll;
    LIST_HEAD(, gmd_watch) polled;
    uint64_t next_poll_ns;
};

/* Zero means stopped. */
struct gmd_watch {
    struct gmd_watcher *watcher; /* Borrowed; NULL when stopped. */
    LIST_ENTRY(gmd_watch) link;
    int pidfd;
    uint32_t pid;
    uint64_t start_ticks;          /* 0 if unknown. */
    void (*on_end)(void *context); /* Called once, with the watch stopped. Must free no watch. */
    void *context;
};

__attribute__((warn_unused_result)) int gmd_watcher_init(struct gmd_watcher *watcher,
                                                         uv_loop_t *loop);
void gmd_watcher_close(struct gmd_watcher *watcher);

/* Looks at the processes that have no pidfd. With very many, some calls do nothing. */
void gmd_watcher_poll(struct gmd_watcher *watcher);

/* Returns a pidfd, -ESRCH, or another negative errno where the kernel has none to give. */
int gmd_pidfd_open(uint32_t pid);

/* Asks now. pidfd may be negative. */
bool gmd_pid_has_ended(int pidfd, uint32_t pid, uint64_t start_ticks);

/* Fill in pid, start_ticks, on_end and context first. Takes over pidfd, which may be negative. */
void gmd_watch_start(struct gmd_watch *watch, struct gmd_watcher *watcher, int pidfd);

/* Calls on_end now if the process has ended. */
void gmd_watch_check(struct gmd_watch *watch);

/* Safe to repeat. */
void gmd_watch_stop(struct gmd_watch *watch);

#endif
