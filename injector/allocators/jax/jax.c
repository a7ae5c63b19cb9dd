#include "injector/allocators/jax/jax.h"

#include <stdatomic.h>

#include "injector/allocators/jax/buffers.h"
#include "injector/allocators/jax/client.h"
#include "injector/allocators/jax/failures.h"
#include "injector/allocators/jax/pjrt.h"
#include "injector/allocators/library.h"
#include "injector/queries/queries.h"
#include "injector/stacks/stacks.h"

static bool wants_lines;
static _Atomic bool is_found;
static struct gmd_library plugin = {.name = "/xla_cuda_plugin.so"};

static void start(bool is_on)
{
    wants_lines = is_on;
    if (is_on)
        gmd_array_pool_leave_alone(&gmd_jax_pool, "the job has not started JAX on a GPU");
}

/* With one GPU and no lines, nothing of ours runs in a step. */
static void on_client(size_t n_devices)
{
    if (wants_lines || n_devices > 1)
        gmd_jax_buffers_hook(wants_lines);
}

/* JAX starts CUDA before it loads the plugin, which asks for a context as it makes its client. */
static void on_context(void)
{
    if (is_found)
        return;
    gmd_stacks_note_modules();
    if (!gmd_library_is_caller(&plugin) || atomic_exchange(&is_found, true))
        return;

    const char *reason = gmd_pjrt_init(&plugin.image);
    if (!reason && !(gmd_jax_failures_hook() && gmd_jax_client_hook(on_client)))
        reason = "its CUDA plugin's calls cannot be redirected";
    if (reason)
        gmd_array_pool_leave_alone(&gmd_jax_pool, reason);
}

static void on_request(bool is_refused)
{
    if (is_refused)
        gmd_jax_failures_note_refusal();
}

static void tick(bool is_asked)
{
    /* A pool that grows holds its lock across the driver's call. */
    if (is_found && !gmd_sample_is_changing())
        gmd_jax_client_read(NULL);
    gmd_array_pool_post(&gmd_jax_pool, is_asked);
}

static void stop(uint64_t deadline_ns)
{
    if (is_found)
        gmd_jax_client_stop(deadline_ns);
    gmd_array_pool_post(&gmd_jax_pool, true);
}

const struct gmd_allocator gmd_jax_allocator = {.variable = "GPUMEM_JAX",
                                                .start = start,
                                                .on_context = on_context,
                                                .on_request = on_request,
                                                .tick = tick,
                                                .stop = stop};
