/*
 * We and a profiler in the job, the guest, share one CUPTI subscription. This keeps apart the
 * callbacks that each has asked for, and passes them on. subscription.h says who holds it.
 */
#ifndef GMD_INJECTOR_CUPTI_SHARE_H
#define GMD_INJECTOR_CUPTI_SHARE_H

#include <stdbool.h>

#include "cuda/cupti.h"

typedef void gmd_callback_fn(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data);

/* Asks for one of our own callbacks, which no guest can switch off. It begins when CUPTI starts. */
CUptiResult gmd_share_enable(CUpti_CallbackDomain domain, CUpti_CallbackId id);

/* Takes that back, unless a guest is there: it may be asking for the same one at this moment. */
void gmd_share_disable(CUpti_CallbackDomain domain, CUpti_CallbackId id);

bool gmd_share_we_listen_to(CUpti_CallbackDomain domain, CUpti_CallbackId id);
bool gmd_share_guest_listens_to(CUpti_CallbackDomain domain);

/* True inside a guest's callback that comes from within the driver, not at a call's entry or exit.
 */
bool gmd_share_may_hold_driver_locks(void);

/* Undoes gmd_cupti_start at cuInit, before any guest has come. */
void gmd_share_unsubscribe(void);

/* False when the redirected functions must only call the real ones. */
bool gmd_share_is_active(void);
void gmd_share_activate(void);

/* Held for every change of hands, of the activity API too. Recursive: CUPTI calls guests back. */
void gmd_share_lock(void);
void gmd_share_unlock(void);

/* The rest is for the subscription, under that lock. This is the callback that CUPTI is given. */
void gmd_share_dispatch(void *unused, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                        const void *data);

/* The real subscriber, or NULL. Setting it switches on the callbacks that have been asked for. */
CUpti_SubscriberHandle gmd_share_subscriber(void);
void gmd_share_set_subscriber(CUpti_SubscriberHandle handle);

/* NULL while we have not started. */
void gmd_share_set_ours(gmd_callback_fn *ours);
bool gmd_share_is_joined(void);

/* The guest keeps the handle that it was given, also if the subscriber is replaced. */
void gmd_share_add_guest(CUpti_CallbackFunc callback, void *data);
void gmd_share_remove_guest(void);
bool gmd_share_has_guest(void);
bool gmd_share_is_guest(CUpti_SubscriberHandle handle);

/* What the guest's calls are redirected to. */
CUptiResult gmd_guest_enable_callback(uint32_t enable, CUpti_SubscriberHandle handle,
                                      CUpti_CallbackDomain domain, CUpti_CallbackId id);
CUptiResult gmd_guest_enable_domain(uint32_t enable, CUpti_SubscriberHandle handle,
                                    CUpti_CallbackDomain domain);
CUptiResult gmd_guest_enable_all_domains(uint32_t enable, CUpti_SubscriberHandle handle);
CUptiResult gmd_guest_get_callback_state(uint32_t *enable, CUpti_SubscriberHandle handle,
                                         CUpti_CallbackDomain domain, CUpti_CallbackId id);

#endif
