#include "injector/nvml_preload/view.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/clock.h"
#include "injector/base/base.h"
#include "injector/base/link.h"
#include "proto/ask.h"
#include "proto/frame.h"

#define PATIENCE_NS (500 * GMD_MS)
#define RETRY_NS (5 * GMD_SECOND) /* nvidia-smi asks several times for each GPU. */

static struct gmd_limit_settings settings;
static struct gmd_socket_paths paths;
static char run[128];
static bool is_off;
static _Atomic uint64_t retry_ns;

static _Thread_local struct {
    const char *uuid;
    uint64_t job_bytes; /* What the variables ask for on that GPU. */
    uint64_t shared_bytes;
    struct gmd_limit_view view;
} question;

static void read_environment(void)
{
    char error[GMD_LIMIT_ERROR_BYTES];
    const char *name = secure_getenv("GPUMEM_RUN");

    /* A daemon that is started from such a shell must still see the whole card. */
    is_off = gmd_host_is_disabled() || strcmp(program_invocation_short_name, "gpumemd") == 0;
    if (is_off)
        return;
    if (gmd_limit_settings_read(&settings, environ, !gmd_hami_is_loaded(), error) < 0)
        gmd_job_say("%s; NVML does not show it", error);
    if (gmd_socket_paths_init(&paths, NULL) < 0)
        retry_ns = UINT64_MAX;
    snprintf(run, sizeof(run), "%s", name ? name : "");
}

static int on_reply(const Gmd__Reply *reply)
{
    if (reply->body_case == GMD__REPLY__BODY_REFUSAL)
        return -EPROTO;
    if (reply->body_case != GMD__REPLY__BODY_LIMIT_VIEW)
        return 0;

    const Gmd__LimitView *job = reply->limit_view;
    question.view = (struct gmd_limit_view){job->limit_bytes, 0, true};
    for (size_t i = 0; i < job->n_gpus; i++)
        if (strcmp(job->gpus[i]->uuid, question.uuid) == 0)
            question.view =
                (struct gmd_limit_view){job->gpus[i]->limit_bytes, job->gpus[i]->used_bytes, true};
    return 0;
}

static int ask(struct gmd_link *link)
{
    struct gmd_ask asked_limits;
    gmd_ask_init(&asked_limits, &settings);
    asked_limits.job.memory_bytes = &question.job_bytes;
    asked_limits.shared.memory_bytes = &question.shared_bytes;
    asked_limits.job.n_memory_bytes = asked_limits.job.n_sm_percent = 1;
    asked_limits.shared.n_memory_bytes = asked_limits.shared.n_sm_percent = 1;
    Gmd__LimitLook look = GMD__LIMIT_LOOK__INIT;
    look.ask = &asked_limits.message;
    look.run = run;
    Gmd__Request request = GMD__REQUEST__INIT;
    request.protocol_version = GMD_PROTOCOL_VERSION;
    request.body_case = GMD__REQUEST__BODY_LIMIT_LOOK;
    request.limit_look = &look;

    uint64_t deadline_ns = gmd_now_ns() + PATIENCE_NS;
    int r = gmd_frame_append(&link->out, &request.base, GMD_FRAME_MAX_BYTES);
    while ((r == 0 || r == -EAGAIN) && !question.view.has_use) {
        if (gmd_now_ns() >= deadline_ns)
            return -ETIMEDOUT;
        gmd_link_wait(link, 50);
        r = gmd_link_write(link);
        if (r == 0)
            r = gmd_link_read(link, on_reply);
    }
    return r;
}

struct gmd_limit_view gmd_limit_view_take(const char *uuid, int ordinal, int index)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    struct gmd_link link = {.fd = -1};

    pthread_once(&once, read_environment);
    if (is_off)
        return (struct gmd_limit_view){0};

    question.uuid = uuid;
    question.job_bytes = gmd_asked_memory_bytes(&settings.job, ordinal);
    question.shared_bytes =
        gmd_lower_limit(gmd_asked_memory_bytes(&settings.shared, ordinal),
                        ordinal < 0 ? gmd_hami_memory_bytes(&settings, index) : 0);
    question.view = (struct gmd_limit_view){
        .limit_bytes = gmd_lower_limit(question.job_bytes, question.shared_bytes)};
    if (gmd_now_ns() >= retry_ns && gmd_link_open(&link, &paths) == 0 && ask(&link) == -ETIMEDOUT)
        retry_ns = gmd_now_ns() + RETRY_NS;
    gmd_link_close(&link);
    return question.view;
}
