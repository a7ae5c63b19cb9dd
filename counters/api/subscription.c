#include "counters/api/api.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>

#include "common/cupti_search.h"
#include "common/job_log.h"
#include "counters/collector/collector.h"
#include "counters/collector/sharing.h"
#include "counters/collector/watch.h"

/* It gives no records by itself. */
#define IDLE_KIND CUPTI_ACTIVITY_KIND_EXTERNAL_CORRELATION

static CUpti_SubscriberHandle subscriber; /* NULL while there is none. */
static size_t n_holds;
static bool has_paused_injector;

static CUptiResult enable_callback(CUpti_CallbackDomain domain, CUpti_CallbackId id)
{
    return gmd_cupti.cuptiEnableCallback(1, subscriber, domain, id);
}

static void disable_callback(CUpti_CallbackDomain domain, CUpti_CallbackId id)
{
    gmd_cupti.cuptiEnableCallback(0, subscriber, domain, id);
}

int gmd_subscription_load(struct gmd_error *error)
{
    static bool is_loaded;
    static const char *own_folder;
    if (is_loaded)
        return 0;

    void *driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL);
    __typeof__(cuInit) *init = driver ? dlsym(driver, "cuInit") : NULL;
    if (!init)
        return GMD_FAIL(error, -ENODEV, "libcuda.so.1 was not found; install NVIDIA's driver");

    /* First, so that an injector is there before us, and shares its subscription. */
    CUresult result = init(0);
    if (result != CUDA_SUCCESS)
        return GMD_FAIL(error, -ENODEV,
                        "cuInit failed with error %d; see whether nvidia-smi shows a GPU", result);

    gmd_job_log_init();
    gmd_cupti.enable_callback = enable_callback;
    gmd_cupti.disable_callback = disable_callback;
    const char *missing = gmd_driver_init();
    if (missing)
        return GMD_FAIL(error, -ENOSYS, "the driver lacks %s; CUDA 12 or later is needed", missing);
    own_folder = own_folder ? own_folder : gmd_own_folder();
    const char *refusal = gmd_cupti_init(own_folder);
    is_loaded = refusal == NULL;
    return is_loaded ? 0 : GMD_FAIL(error, -ENOSYS, "%s", refusal);
}

static void dispatch(void *unused, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                     const void *data)
{
    int saved_errno = errno;
    (void)unused;

    if (!gmd_collector_hear(domain, id, data) && domain == CUPTI_CB_DOMAIN_DRIVER_API)
        gmd_launch_dispatch(id, data);
    errno = saved_errno;
}

/* Only an injector replaces CUPTI's functions. */
static bool is_guest(void)
{
    Dl_info shared;
    Dl_info real;
    return dladdr((void *)gmd_cupti.cuptiSubscribe, &shared) &&
           dladdr((void *)gmd_cupti.cuptiGetDeviceId, &real) && shared.dli_fbase != real.dli_fbase;
}

static void unsubscribe(void)
{
    if (subscriber)
        gmd_cupti.cuptiUnsubscribe(subscriber);
    subscriber = NULL;
}

static CUptiResult subscribe(const struct gmd_profiler_api *api)
{
    if (subscriber)
        return CUPTI_SUCCESS;

    CUpti_SubscriberHandle handle;
    CUptiResult result = gmd_cupti.cuptiSubscribe(&handle, dispatch, NULL);
    if (result != CUPTI_SUCCESS)
        return result;
    subscriber = handle;
    result = gmd_watch_enable(api);
    if (result == CUPTI_SUCCESS)
        gmd_sharing_begin_late();
    else
        unsubscribe();
    return result;
}

void gmd_subscription_hold(const struct gmd_profiler_api *api)
{
    n_holds++;
    if (subscribe(api) != CUPTI_SUCCESS)
        gmd_cupti.cuptiGetLastError(); /* The other profiler would take it for its own. */
}

void gmd_subscription_release(void)
{
    if (--n_holds == 0)
        unsubscribe();
}

int gmd_subscription_open(const struct gmd_profiler_api *api, struct gmd_error *error)
{
    CUptiResult result = subscribe(api);
    if (result != CUPTI_SUCCESS)
        return gmd_profiler_api_explain(result, "subscribe", error);

    /* Its kernel records would be counted too. They pause while a guest has any kind on. */
    has_paused_injector = is_guest() && gmd_cupti.cuptiActivityEnable(IDLE_KIND) == CUPTI_SUCCESS;
    gmd_launch_listen(GMD_LISTENER_COUNTERS, gmd_collector_hear_launch);
    return 0;
}

void gmd_subscription_close(void)
{
    gmd_launch_listen(GMD_LISTENER_COUNTERS, NULL);
    if (has_paused_injector)
        gmd_cupti.cuptiActivityDisable(IDLE_KIND);
}
