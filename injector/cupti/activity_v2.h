/* A guest's V2 activity calls. They reach CUPTI as they are, once our own records have paused. */
#ifndef GMD_INJECTOR_CUPTI_ACTIVITY_V2_H
#define GMD_INJECTOR_CUPTI_ACTIVITY_V2_H

#include "cuda/cupti_v2_abi.h"

#define GMD_GUEST_V2_DECLARE(name, ...)                                                            \
    CUptiResult gmd_guest_##name(CUpti_SubscriberHandle, __VA_ARGS__);
GMD_CUPTI_V2_FUNCTIONS(GMD_GUEST_V2_DECLARE)

#endif
