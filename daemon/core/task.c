#include "daemon/core/task.h"

#include "common/common.h"
#include "common/thread.h"

static void *run_task(void *argument)
{
    struct gmd_task *task = argument;
    task->run(task->context);
    task->has_returned = true;
    return NULL;
}

int gmd_task_start(struct gmd_task *task, void (*run)(void *context), void *context)
{
    *task = (struct gmd_task){.started_ns = gmd_now_ns(), .run = run, .context = context};
    int r = gmd_thread_start(&task->thread, "gpumemd-task", run_task, task);
    task->is_running = r == 0;
    return r;
}

bool gmd_task_finish(struct gmd_task *task, struct gmd_turns *turns)
{
    if (!task->is_running)
        return false;
    if (!task->has_returned) {
        /* The longer it has taken, the less often it is looked at. */
        uint64_t now_ns = gmd_now_ns();
        gmd_turns_is_due(turns, now_ns + GMD_MAX(now_ns - task->started_ns, GMD_MS));
        return false;
    }
    pthread_join(task->thread, NULL);
    task->is_running = false;
    return true;
}
