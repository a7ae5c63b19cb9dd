#include "injector/allocators/allocators.h"

#include <stddef.h>

#include "common/job_log.h"

static const struct gmd_allocator *on[GMD_N_ALLOCATORS];
static size_t n_on;

void gmd_allocators_init(const struct gmd_allocator *const allocators[GMD_N_ALLOCATORS])
{
    for (size_t id = 0; id < GMD_N_ALLOCATORS; id++)
        if (gmd_job_switch(allocators[id]->variable, false, false))
            on[n_on++] = allocators[id];
}

void gmd_allocators_start(void)
{
    for (size_t i = 0; i < n_on; i++)
        on[i]->start();
}

void gmd_allocators_sync(void)
{
    for (size_t i = 0; i < n_on; i++)
        on[i]->sync();
}

void gmd_allocators_stop(uint64_t deadline_ns)
{
    for (size_t i = 0; i < n_on; i++)
        on[i]->stop(deadline_ns);
}
