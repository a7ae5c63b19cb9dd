#include "injector/cupti/activity_buffers.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "common/units.h"
#include "injector/base/base.h"
#include "injector/cupti/activity_queue.h"

/* A busy job's records come only when a buffer is full, so each is small. */
#define BUFFER_BYTES (128 * GMD_KIB)
#define N_BUFFERS 256U

/* From the heap, since a profiler that got past the redirect would be handed one, and free it. */
static uint8_t *_Atomic buffers[N_BUFFERS];
static _Atomic bool is_lent[N_BUFFERS];
static _Atomic int n_lent;
static _Atomic bool is_closed;

static _Atomic bool serving_guest;
static _Atomic CUpti_BuffersCallbackRequestFunc guest_on_request;
static _Atomic CUpti_BuffersCallbackCompleteFunc guest_on_complete;
static _Atomic int n_lent_by_guest;

static uint8_t *lend(void)
{
    size_t i = 0;
    while (i < N_BUFFERS && atomic_exchange(&is_lent[i], true))
        i++;
    if (i == N_BUFFERS)
        return NULL;

    if (!buffers[i])
        buffers[i] = calloc(1, BUFFER_BYTES);
    uint8_t *buffer = buffers[i];
    if (buffer)
        n_lent++;
    else
        is_lent[i] = false;
    return buffer;
}

static void on_request(uint8_t **buffer, size_t *size_bytes, size_t *max_records)
{
    CUpti_BuffersCallbackRequestFunc guest = serving_guest ? guest_on_request : NULL;

    *buffer = NULL; /* CUPTI then drops records, and counts them. */
    *size_bytes = 0;
    *max_records = 0;
    if (guest) {
        guest(buffer, size_bytes, max_records);
        n_lent_by_guest += *buffer != NULL;
        return;
    }

    if (serving_guest)
        return;

    int saved_errno = errno;
    if (is_closed)
        gmd_activity_queue_mark_incomplete("GPU work was launched while the process was exiting");
    *buffer = lend();
    *size_bytes = *buffer ? BUFFER_BYTES : 0;
    errno = saved_errno;
}

static void on_complete(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size_bytes,
                        size_t valid_bytes)
{
    size_t index = 0;
    while (index < N_BUFFERS && buffers[index] != buffer)
        index++;

    if (!buffer || index == N_BUFFERS) {
        CUpti_BuffersCallbackCompleteFunc guest = guest_on_complete;
        if (guest) {
            guest(context, stream, buffer, size_bytes, valid_bytes);
            n_lent_by_guest -= buffer != NULL;
        }
        return;
    }

    if (gmd_host_is_claimed())
        gmd_activity_queue_add(buffer, valid_bytes);
    /* A guest may have promised CUPTI that buffers come zeroed. */
    memset(buffer, 0, BUFFER_BYTES);
    n_lent--;
    is_lent[index] = false;
}

CUptiResult gmd_activity_buffers_register(void)
{
    return gmd_cupti.cuptiActivityRegisterCallbacks(on_request, on_complete);
}

void gmd_activity_buffers_set_guest(CUpti_BuffersCallbackRequestFunc request,
                                    CUpti_BuffersCallbackCompleteFunc complete)
{
    guest_on_complete = complete;
    guest_on_request = request;
}

void gmd_activity_buffers_serve_guest(bool serves_guest)
{
    serving_guest = serves_guest;
}

bool gmd_activity_buffers_guest_has_any(void)
{
    return n_lent_by_guest > 0;
}

void gmd_activity_buffers_forget_guest(void)
{
    gmd_activity_buffers_set_guest(NULL, NULL);
    n_lent_by_guest = 0;
}

bool gmd_activity_buffers_need_flush(bool is_recording)
{
    return !serving_guest && (is_recording || n_lent > 0);
}

void gmd_activity_buffers_close(void)
{
    is_closed = true;
}

void gmd_activity_buffers_count_dropped(void)
{
    size_t n_dropped = 0;

    if (serving_guest)
        return;
    if (gmd_cupti.cuptiActivityGetNumDroppedRecords(NULL, 0, &n_dropped) == CUPTI_SUCCESS)
        gmd_activity_queue_count_dropped(n_dropped);
    else
        gmd_activity_queue_mark_incomplete("CUPTI cannot say how many records it dropped");
}
