/* CUPTI, opened at run time. These are its real functions, even once others are redirected. */
#ifndef GMD_CUDA_CUPTI_H
#define GMD_CUDA_CUPTI_H

#include <cupti.h>

#include "cuda/cuda.h"
#include "cuda/cupti_v2_abi.h"

#define GMD_CUPTI_FUNCTIONS(X)                                                                     \
    X(cuptiGetResultString)                                                                        \
    X(cuptiGetLastError)                                                                           \
    X(cuptiGetDeviceId)                                                                            \
    X(cuptiGetTimestamp)                                                                           \
    X(cuptiSubscribe)                                                                              \
    X(cuptiUnsubscribe)                                                                            \
    X(cuptiEnableCallback)                                                                         \
    X(cuptiEnableDomain)                                                                           \
    X(cuptiEnableAllDomains)                                                                       \
    X(cuptiGetCallbackState)                                                                       \
    X(cuptiFinalize)                                                                               \
    X(cuptiActivityRegisterCallbacks)                                                              \
    X(cuptiActivityRegisterTimestampCallback)                                                      \
    X(cuptiActivitySetAttribute)                                                                   \
    X(cuptiActivityEnable)                                                                         \
    X(cuptiActivityDisable)                                                                        \
    X(cuptiActivityEnableContext)                                                                  \
    X(cuptiActivityDisableContext)                                                                 \
    X(cuptiActivityFlushAll)                                                                       \
    X(cuptiActivityGetNextRecord)                                                                  \
    X(cuptiActivityGetNumDroppedRecords)

struct gmd_cupti {
    void *library;
    /* Set by whoever holds the subscription, before any callback is asked for. */
    CUptiResult (*enable_callback)(CUpti_CallbackDomain domain, CUpti_CallbackId id);
    void (*disable_callback)(CUpti_CallbackDomain domain, CUpti_CallbackId id);
    GMD_CUPTI_FUNCTIONS(GMD_FUNCTION_POINTER)
    /* NULL where CUPTI is older than they are. */
    gmd_subscribe_v2_fn *cuptiSubscribe_v2;
    CUptiResult (*cuptiActivityEnableAndDump)(CUpti_ActivityKind);
    GMD_CUPTI_V2_FUNCTIONS(GMD_CUPTI_V2_POINTER)
};

extern struct gmd_cupti gmd_cupti;

/* Loads CUPTI if need be, and calls nothing in it. Returns NULL, or why there is none to use. */
const char *gmd_cupti_init(const char *own_folder);

static inline bool gmd_cupti_has_v2(void)
{
    return gmd_cupti.cuptiActivityEnable_v2 != NULL;
}

const char *gmd_cupti_describe(CUptiResult result);

#endif
