/* One call that may hang, as on a disk or a directory service, made on a thread of its own. */
#ifndef GMD_DAEMON_CORE_TASK_H
#define GMD_DAEMON_CORE_TASK_H

#include <pthread.h>
#include <stdatomic.h>

#include "daemon/core/turns.h"

/* Zero means idle. Loop thread only, and what `run` uses is its own until the task has finished. */
struct gmd_task {
    bool is_running;
    _Atomic bool has_returned;
    pthread_t thread;
    uint64_t started_ns;
    void (*run)(void *context);
    void *context;
};

/* The task must be idle. Returns 0 or a negative errno. */
__attribute__((warn_unused_result)) int gmd_task_start(struct gmd_task *task,
                                                       void (*run)(void *context), void *context);

/* Call in each turn. True once for each start, when the call has returned; it is idle again then.
 */
bool gmd_task_finish(struct gmd_task *task, struct gmd_turns *turns);

#endif
