#include "injector/cupti/open_calls.h"

#include <stdatomic.h>

#include "common/clock.h"
#include "common/wakeup.h"

#define DRAIN_NS GMD_SECOND
#define POLL_NS (GMD_MS / 10)

static _Atomic bool is_draining;
static _Atomic unsigned n_open;
static _Thread_local unsigned n_open_here;

bool gmd_open_calls_enter(void)
{
    n_open++;
    if (is_draining) {
        n_open--;
        return false;
    }
    n_open_here++;
    return true;
}

bool gmd_open_calls_may_exit(void)
{
    return n_open_here > 0;
}

void gmd_open_calls_end(void)
{
    n_open_here--;
    n_open--;
}

void gmd_open_calls_drain(void)
{
    uint64_t deadline_ns = gmd_now_ns() + DRAIN_NS;

    is_draining = true;
    while (n_open > n_open_here && gmd_now_ns() < deadline_ns)
        gmd_sleep_ns(POLL_NS);
}

void gmd_open_calls_resume(void)
{
    is_draining = false;
}
