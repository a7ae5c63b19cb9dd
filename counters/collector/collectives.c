#include "counters/collector/collectives.h"

#include <stdlib.h>

#include "common/common.h"
#include "cuda/cuda.h"

#define ITEMS_MAX 65536U

void gmd_collectives_init(struct gmd_collectives *collectives, const struct gmd_profiler_api *api)
{
    *collectives = (struct gmd_collectives){.api = api, .lock = PTHREAD_MUTEX_INITIALIZER};
}

static bool drop_if_ended(struct gmd_collectives *collectives, size_t i)
{
    CUevent end = collectives->items[i].end;
    CUstreamCaptureMode mode;
    if (!gmd_driver_relax(&mode))
        return false;
    CUresult result = gmd_driver.cuEventQuery(end);
    gmd_driver_unrelax(mode);
    if (result == CUDA_ERROR_NOT_READY)
        return false;

    collectives->api->destroy_event(end);
    collectives->items[i] = collectives->items[--collectives->n_items];
    return true;
}

static bool make_room(struct gmd_collectives *collectives)
{
    if (collectives->n_items < collectives->capacity)
        return true;

    for (size_t i = collectives->n_items; i-- > 0;)
        drop_if_ended(collectives, i);
    /* Room for as many again, so that the next pass over them all is far off. */
    return collectives->n_items < ITEMS_MAX &&
           gmd_array_reserve(&collectives->items, &collectives->capacity,
                             2 * collectives->n_items + 1, sizeof(*collectives->items)) == 0;
}

static CUevent record(const struct gmd_profiler_api *api, CUcontext context, CUstream stream)
{
    CUevent event = NULL;
    if (gmd_driver.cuCtxPushCurrent(context) != CUDA_SUCCESS)
        return NULL;

    if (gmd_driver.cuEventCreate(&event, CU_EVENT_DISABLE_TIMING) != CUDA_SUCCESS) {
        event = NULL;
    } else if (gmd_driver.cuEventRecord(event, stream) != CUDA_SUCCESS) {
        api->destroy_event(event);
        event = NULL;
    }
    gmd_driver.cuCtxPopCurrent(&context);
    return event;
}

void gmd_collectives_add(struct gmd_collectives *collectives, CUcontext context, CUstream stream)
{
    if (collectives->has_lost_one)
        return;

    CUevent end = record(collectives->api, context, stream);
    pthread_mutex_lock(&collectives->lock);
    if (end && make_room(collectives)) {
        collectives->items[collectives->n_items++] = (struct gmd_collective){context, end};
    } else {
        collectives->has_lost_one = true;
        if (end)
            collectives->api->destroy_event(end);
    }
    pthread_mutex_unlock(&collectives->lock);
}

bool gmd_collectives_are_running(struct gmd_collectives *collectives)
{
    pthread_mutex_lock(&collectives->lock);
    while (collectives->n_items > 0 && drop_if_ended(collectives, collectives->n_items - 1))
        continue;
    bool is_any_running = collectives->n_items > 0 || collectives->has_lost_one;
    pthread_mutex_unlock(&collectives->lock);
    return is_any_running;
}

void gmd_collectives_forget(struct gmd_collectives *collectives, CUcontext context)
{
    pthread_mutex_lock(&collectives->lock);
    for (size_t i = collectives->n_items; i-- > 0;)
        if (collectives->items[i].context == context)
            collectives->items[i] = collectives->items[--collectives->n_items];
    pthread_mutex_unlock(&collectives->lock);
}

void gmd_collectives_clear(struct gmd_collectives *collectives)
{
    pthread_mutex_lock(&collectives->lock);
    while (collectives->n_items > 0)
        collectives->api->destroy_event(collectives->items[--collectives->n_items].end);
    free(collectives->items);
    collectives->items = NULL;
    collectives->capacity = 0;
    collectives->has_lost_one = false;
    pthread_mutex_unlock(&collectives->lock);
}
