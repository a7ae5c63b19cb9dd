/*
 * CUPTI's V2 activity calls, which name a subscriber and are newer than the headers that we build
 * against. From 13.3 on, the first activity call decides between V1 and V2, and the other kind
 * fails with CUPTI_ERROR_NOT_COMPATIBLE until the last subscriber has left. See also v1_threads.h.
 */
#ifndef GMD_CUDA_CUPTI_V2_ABI_H
#define GMD_CUDA_CUPTI_V2_ABI_H

#include <cupti.h>
#include <stdbool.h>

#define GMD_ATTRIBUTE_CLOCK 22

/* Older callers pass less of it. */
struct gmd_subscriber_params {
    size_t size_bytes;
    const char *name;
    char *holder; /* Gets the name of the subscriber that is in the way. */
    size_t holder_bytes;
    uint8_t allows_others;
};

static inline bool gmd_subscriber_allows_others(const struct gmd_subscriber_params *params)
{
    return params && params->size_bytes > offsetof(struct gmd_subscriber_params, allows_others) &&
           params->allows_others;
}

typedef void gmd_request_v2_fn(uint8_t **buffer, size_t *size_bytes, size_t *max_records,
                               void *details);
typedef void gmd_complete_v2_fn(uint8_t *buffer, size_t size_bytes, size_t valid_bytes,
                                void *details);

/* Each call's name, and its parameters after the subscriber. */
#define GMD_CUPTI_V2_FUNCTIONS(X)                                                                  \
    X(cuptiGetTimestamp_v2, uint64_t *)                                                            \
    X(cuptiActivityEnable_v2, CUpti_ActivityKind, void *)                                          \
    X(cuptiActivityEnableAndDump_v2, CUpti_ActivityKind, void *)                                   \
    X(cuptiActivityDisable_v2, CUpti_ActivityKind, void *)                                         \
    X(cuptiActivityRegisterCallbacks_v2, gmd_request_v2_fn *, gmd_complete_v2_fn *)                \
    X(cuptiActivityGetNextRecord_v2, uint8_t *, size_t, CUpti_Activity **)                         \
    X(cuptiActivityGetNumDroppedRecords_v2, CUcontext, uint32_t, size_t *)                         \
    X(cuptiActivityGetAttribute_v2, int, size_t *, void *)                                         \
    X(cuptiActivitySetAttribute_v2, int, size_t *, void *)                                         \
    X(cuptiActivityPushExternalCorrelationId_v2, CUpti_ExternalCorrelationKind, uint64_t)          \
    X(cuptiActivityPopExternalCorrelationId_v2, CUpti_ExternalCorrelationKind, uint64_t *)         \
    X(cuptiActivityEnableDriverApi_v2, CUpti_CallbackId, uint8_t)                                  \
    X(cuptiActivityEnableRuntimeApi_v2, CUpti_CallbackId, uint8_t)

#define GMD_CUPTI_V2_POINTER(name, ...) CUptiResult (*name)(CUpti_SubscriberHandle, __VA_ARGS__);

typedef CUptiResult gmd_subscribe_v2_fn(CUpti_SubscriberHandle *out, CUpti_CallbackFunc callback,
                                        void *data, struct gmd_subscriber_params *params);

#endif
