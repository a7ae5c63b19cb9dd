/* A guest's V1 activity calls. Our own records pause for them. */
#ifndef GMD_INJECTOR_CUPTI_ACTIVITY_V1_H
#define GMD_INJECTOR_CUPTI_ACTIVITY_V1_H

#include "cuda/cupti.h"

CUptiResult gmd_guest_register_callbacks(CUpti_BuffersCallbackRequestFunc on_request,
                                         CUpti_BuffersCallbackCompleteFunc on_complete);
CUptiResult gmd_guest_register_clock(CUpti_TimestampCallbackFunc clock);
CUptiResult gmd_guest_set_attribute(CUpti_ActivityAttribute attribute, size_t *size, void *value);
CUptiResult gmd_guest_enable(CUpti_ActivityKind kind);
CUptiResult gmd_guest_enable_and_dump(CUpti_ActivityKind kind);
CUptiResult gmd_guest_disable(CUpti_ActivityKind kind);
CUptiResult gmd_guest_enable_context(CUcontext context, CUpti_ActivityKind kind);
CUptiResult gmd_guest_disable_context(CUcontext context, CUpti_ActivityKind kind);

#endif
