#include "daemon/nvml/sampler.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>

#include "common/clock.h"
#include "common/thread.h"

#define JOIN_LIMIT_NS (500 * GMD_MS)

struct gmd_sampler {
    uv_async_t async;
    gmd_pass_fn *on_pass;
    void *context;
    pthread_t thread;
    struct gmd_nvml *nvml; /* The thread's. */

    pthread_mutex_t mutex; /* Guards the rest, and is never held across a call into NVML. */
    pthread_cond_t changed;
    bool wants_quick;
    bool wants_full;
    bool is_released;
    bool is_closing;
    struct gmd_pass *finished;
};

static void *run(void *argument)
{
    struct gmd_sampler *sampler = argument;
    pthread_mutex_lock(&sampler->mutex);
    while (!sampler->is_closing) {
        if (!sampler->wants_quick && !sampler->wants_full) {
            pthread_cond_wait(&sampler->changed, &sampler->mutex);
            continue;
        }
        bool is_quick = !sampler->wants_full;
        bool is_released = sampler->is_released;
        sampler->wants_quick = sampler->wants_full = false;

        pthread_mutex_unlock(&sampler->mutex);
        struct gmd_pass *pass =
            is_released ? gmd_nvml_release(sampler->nvml) : gmd_nvml_read(sampler->nvml, is_quick);
        pthread_mutex_lock(&sampler->mutex);

        gmd_pass_free(sampler->finished);
        sampler->finished = pass;
        if (!sampler->is_closing)
            uv_async_send(&sampler->async);
    }
    pthread_mutex_unlock(&sampler->mutex);
    gmd_nvml_free(sampler->nvml);
    return NULL;
}

static void on_async(uv_async_t *handle)
{
    struct gmd_sampler *sampler = handle->data;
    pthread_mutex_lock(&sampler->mutex);
    struct gmd_pass *pass = sampler->finished;
    sampler->finished = NULL;
    pthread_mutex_unlock(&sampler->mutex);

    if (pass)
        sampler->on_pass(sampler->context, pass);
}

static void on_closed(uv_handle_t *handle)
{
    struct gmd_sampler *sampler = handle->data;
    gmd_pass_free(sampler->finished);
    free(sampler);
}

int gmd_sampler_new(struct gmd_sampler **out, uv_loop_t *loop, gmd_pass_fn *on_pass, void *context)
{
    struct gmd_sampler *sampler = malloc(sizeof(*sampler));
    if (!sampler)
        return -ENOMEM;
    *sampler = (struct gmd_sampler){.on_pass = on_pass,
                                    .context = context,
                                    .mutex = PTHREAD_MUTEX_INITIALIZER,
                                    .changed = PTHREAD_COND_INITIALIZER};
    int r = uv_async_init(loop, &sampler->async, on_async);
    if (r < 0) {
        free(sampler);
        return r;
    }
    sampler->async.data = sampler;

    sampler->nvml = gmd_nvml_new();
    r = sampler->nvml ? gmd_thread_start(&sampler->thread, "gpumemd-nvml", run, sampler) : -ENOMEM;
    if (r < 0) {
        gmd_nvml_free(sampler->nvml);
        uv_close((uv_handle_t *)&sampler->async, on_closed);
        return r;
    }
    *out = sampler;
    return 0;
}

static void raise_flag(struct gmd_sampler *sampler, bool *flag)
{
    pthread_mutex_lock(&sampler->mutex);
    *flag = true;
    pthread_mutex_unlock(&sampler->mutex);
    pthread_cond_signal(&sampler->changed);
}

void gmd_sampler_request(struct gmd_sampler *sampler, bool is_quick)
{
    raise_flag(sampler, is_quick ? &sampler->wants_quick : &sampler->wants_full);
}

void gmd_sampler_set_released(struct gmd_sampler *sampler, bool is_released)
{
    pthread_mutex_lock(&sampler->mutex);
    sampler->is_released = is_released;
    pthread_mutex_unlock(&sampler->mutex);
}

bool gmd_sampler_close(struct gmd_sampler *sampler)
{
    raise_flag(sampler, &sampler->is_closing);
    bool has_left = gmd_thread_join(sampler->thread, JOIN_LIMIT_NS);

    /* Leak it if the thread may yet wake and use it. */
    uv_close((uv_handle_t *)&sampler->async, has_left ? on_closed : NULL);
    return has_left;
}
