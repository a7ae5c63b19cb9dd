/*
 * Who holds CUPTI's subscription. Until we start, a guest subscribes, unsubscribes and finalises
 * for real, and we only keep track. From then on we hold it, and a guest gets a share.
 *
 * A guest that makes V2 calls is the exception. CUPTI refuses those after V1 calls such as ours,
 * until nobody is subscribed. So we unsubscribe, the guest subscribes for real, and we take a share
 * of its subscription until it leaves.
 */
#ifndef GMD_INJECTOR_CUPTI_SUBSCRIPTION_H
#define GMD_INJECTOR_CUPTI_SUBSCRIPTION_H

#include "injector/cupti/share.h"

/* After an error CUPTI is as it was. */
CUptiResult gmd_subscription_join(gmd_callback_fn *ours);

/* With the share's lock held. Makes CUPTI accept our V1 activity calls; false while a guest
 * prevents it. */
bool gmd_subscription_allow_v1(void);

/* With the share's lock held, before a guest's V1 activity call. */
void gmd_subscription_expect_v1(void);

/* Before a guest's V2 activity call. Returns the handle to make it with. */
CUpti_SubscriberHandle gmd_subscription_expect_v2(CUpti_SubscriberHandle handle);

/* What the guest's calls are redirected to. */
CUptiResult gmd_guest_subscribe(CUpti_SubscriberHandle *out, CUpti_CallbackFunc callback,
                                void *data);
gmd_subscribe_v2_fn gmd_guest_subscribe_v2;
CUptiResult gmd_guest_unsubscribe(CUpti_SubscriberHandle handle);
CUptiResult gmd_guest_finalize(void);

#endif
