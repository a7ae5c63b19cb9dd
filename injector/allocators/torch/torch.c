#include "injector/allocators/torch/torch.h"

#include "common/wakeup.h"
#include "injector/allocators/torch/bridge.h"
#include "injector/allocators/torch/figures.h"
#include "injector/allocators/torch/interpreter.h"
#include "injector/base/base.h"
#include "injector/queries/queries.h"
#include "injector/queries/streams.h"

#define FIRST_LOOK_NS (20 * GMD_MS)
#define BUSY_RETRY_NS (5 * GMD_MS)
#define SYNC_WAIT_NS (200 * GMD_MS)
/* The count of open captures stays up after one that failed. */
#define LONGEST_CAPTURE_NS (10 * GMD_SECOND)

static struct gmd_wakeup wakeup;
static struct gmd_wakeup looked_wakeup;
static struct gmd_wakeup left_wakeup;
static _Atomic bool is_running;
static _Atomic bool must_stop;
static _Atomic bool is_inside;
static _Atomic uint64_t n_asked;
static _Atomic uint64_t n_answered;

/*
 * The allocator holds its lock across the driver's calls, and waiting for it with the GIL would
 * stall every thread. In a capture, a collection that we set off could run a finalizer that
 * breaks it.
 */
static bool is_bad_moment(void)
{
    static uint64_t capturing_since_ns;

    if (!gmd_streams_may_be_captured())
        capturing_since_ns = 0;
    else if (capturing_since_ns == 0)
        capturing_since_ns = gmd_now_ns();
    return gmd_sample_is_changing() ||
           (capturing_since_ns && gmd_now_ns() - capturing_since_ns < LONGEST_CAPTURE_NS);
}

/* Returns the time until the next look, 0 if there was none, or a negative number to end. */
static int64_t look(bool is_asked)
{
    int64_t pause_ns = -1;

    is_inside = true;
    if (!must_stop && gmd_interpreter_is_running()) {
        int gil = gmd_interpreter_enter();
        if (!must_stop)
            pause_ns = is_bad_moment() ? 0 : gmd_interpreter_look(is_asked);
        gmd_interpreter_leave(gil, pause_ns < 0);
    }
    is_inside = false;
    gmd_wakeup_signal(&left_wakeup);
    return pause_ns;
}

static void run(void)
{
    /* Python may run the job's finalizers on this thread, and their frees must be counted. */
    gmd_host_lend_thread();

    for (int64_t pause_ns = FIRST_LOOK_NS; pause_ns >= 0;) {
        gmd_wakeup_wait(&wakeup, gmd_now_ns() + (pause_ns ? (uint64_t)pause_ns : BUSY_RETRY_NS));
        uint64_t ticket = n_asked;
        pause_ns = !must_stop && is_bad_moment() ? 0 : look(ticket != n_answered);
        if (pause_ns != 0) {
            n_answered = ticket;
            gmd_wakeup_signal(&looked_wakeup);
        }
    }
    is_running = false;
    gmd_wakeup_signal(&looked_wakeup);
}

static void stop(uint64_t deadline_ns)
{
    must_stop = true;
    gmd_wakeup_signal(&wakeup);
    while (is_inside && gmd_wakeup_wait(&left_wakeup, deadline_ns))
        continue;
}

static void start(bool is_on)
{
    if (!is_on)
        return;
    gmd_bridge_init(stop);
    const char *reason = gmd_interpreter_invite();
    if (!reason) {
        is_running = true;
        if (gmd_host_start_thread("gpumem-torch", run) == 0)
            return;
        is_running = false;
        reason = "no thread could be started";
    }
    gmd_figures_leave_alone(reason);
}

static void post_fresh_figures(bool is_asked)
{
    if (!is_asked)
        return;
    /* A job that kept the GIL through the last wait is not waited for until it has let go. */
    if (is_running && n_answered == n_asked && gmd_figures_are_on()) {
        uint64_t deadline_ns = gmd_now_ns() + SYNC_WAIT_NS;
        uint64_t ticket = ++n_asked;
        gmd_wakeup_signal(&wakeup);
        while (is_running && n_answered < ticket && gmd_wakeup_wait(&looked_wakeup, deadline_ns))
            continue;
    }
    gmd_figures_post();
}

const struct gmd_allocator gmd_torch_allocator = {
    .variable = "GPUMEM_TORCH", .start = start, .tick = post_fresh_figures, .stop = stop};
