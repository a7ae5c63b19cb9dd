#include "injector/cupti/share.h"

#include <pthread.h>
#include <stdatomic.h>

#include "cuda/launch.h"
#include "injector/base/base.h"
#include "injector/cupti/open_calls.h"

#define N_DOMAINS 16U
#define N_IDS 2048U

enum {
    FOR_US = 1,
    FOR_GUEST = 2
};

static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static _Atomic bool is_redirected;
static _Atomic CUpti_SubscriberHandle subscriber;
static gmd_callback_fn *_Atomic our_callback;
static _Atomic uint8_t wanted[N_DOMAINS][N_IDS];
static _Atomic bool is_domain_ours[N_DOMAINS];

static _Atomic CUpti_SubscriberHandle guest_handle;
static _Atomic CUpti_CallbackFunc guest_callback;
static void *_Atomic guest_data;
static _Atomic bool is_domain_guests[N_DOMAINS];
static _Thread_local unsigned n_driver_events; /* Whose callbacks this thread is in. */

void gmd_share_lock(void)
{
    pthread_mutex_lock(&lock);
}

void gmd_share_unlock(void)
{
    pthread_mutex_unlock(&lock);
}

void gmd_share_activate(void)
{
    is_redirected = true;
}

bool gmd_share_is_active(void)
{
    return is_redirected && gmd_host_is_claimed();
}

static bool is_listed(CUpti_CallbackDomain domain, CUpti_CallbackId id)
{
    return domain < N_DOMAINS && id < N_IDS;
}

static void tell_us(gmd_callback_fn *ours, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                    const void *data)
{
    /* Launches are left out: their listeners come and go, and expect half a pair. */
    if (!gmd_cupti_has_v2() || domain != CUPTI_CB_DOMAIN_DRIVER_API || gmd_launch_has_id(id)) {
        ours(domain, id, data);
    } else if (((const CUpti_CallbackData *)data)->callbackSite == CUPTI_API_ENTER) {
        if (gmd_open_calls_enter())
            ours(domain, id, data);
    } else if (gmd_open_calls_may_exit()) {
        ours(domain, id, data);
        gmd_open_calls_end();
    }
}

void gmd_share_dispatch(void *unused, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                        const void *data)
{
    gmd_callback_fn *ours = our_callback;
    unsigned who = ours && is_listed(domain, id) ? wanted[domain][id] : FOR_GUEST;
    (void)unused;

    if (who & FOR_US)
        tell_us(ours, domain, id, data);
    CUpti_CallbackFunc callback = who & FOR_GUEST ? guest_callback : NULL;
    if (!callback || gmd_host_on_own_thread())
        return;

    bool is_event = domain != CUPTI_CB_DOMAIN_DRIVER_API && domain != CUPTI_CB_DOMAIN_RUNTIME_API &&
                    domain != CUPTI_CB_DOMAIN_NVTX;
    n_driver_events += is_event;
    callback(guest_data, domain, id, data);
    n_driver_events -= is_event;
}

bool gmd_share_may_hold_driver_locks(void)
{
    return n_driver_events > 0;
}

/* Switches on what those parties have asked for in a domain. */
static void apply(unsigned domain, unsigned who)
{
    bool has_failed = false;

    for (CUpti_CallbackId id = 1; id < N_IDS; id++)
        if (wanted[domain][id] & who)
            has_failed |= gmd_cupti.cuptiEnableCallback(1, subscriber, (CUpti_CallbackDomain)domain,
                                                        id) != CUPTI_SUCCESS;
    if (has_failed)
        gmd_cupti.cuptiGetLastError(); /* Some of those ids do not exist. */
}

static bool we_use(unsigned domain)
{
    return our_callback && is_domain_ours[domain];
}

CUpti_SubscriberHandle gmd_share_subscriber(void)
{
    return subscriber;
}

void gmd_share_set_subscriber(CUpti_SubscriberHandle handle)
{
    subscriber = handle;
    for (unsigned domain = 1; handle && domain < N_DOMAINS; domain++)
        if (we_use(domain) || is_domain_guests[domain])
            apply(domain, FOR_GUEST | (our_callback ? FOR_US : 0));
}

void gmd_share_set_ours(gmd_callback_fn *ours)
{
    our_callback = ours;
    for (unsigned domain = 1; subscriber && domain < N_DOMAINS; domain++)
        if (we_use(domain))
            apply(domain, FOR_US);
}

bool gmd_share_is_joined(void)
{
    return our_callback != NULL;
}

bool gmd_share_we_listen_to(CUpti_CallbackDomain domain, CUpti_CallbackId id)
{
    return our_callback && (wanted[domain][id] & FOR_US);
}

CUptiResult gmd_share_enable(CUpti_CallbackDomain domain, CUpti_CallbackId id)
{
    is_domain_ours[domain] = true;
    wanted[domain][id] |= FOR_US;

    /* Whoever sets the next subscriber sees what is wanted. */
    CUpti_SubscriberHandle handle = our_callback ? subscriber : NULL;
    CUptiResult result =
        handle ? gmd_cupti.cuptiEnableCallback(1, handle, domain, id) : CUPTI_SUCCESS;
    return handle == subscriber ? result : CUPTI_SUCCESS;
}

void gmd_share_disable(CUpti_CallbackDomain domain, CUpti_CallbackId id)
{
    if (our_callback && guest_handle)
        return;

    wanted[domain][id] &= (uint8_t)~FOR_US;
    CUpti_SubscriberHandle handle = our_callback && !guest_handle ? subscriber : NULL;
    if (!handle)
        return;
    gmd_cupti.cuptiEnableCallback(0, handle, domain, id);
    if (guest_handle)
        gmd_share_enable(domain, id);
}

bool gmd_share_guest_listens_to(CUpti_CallbackDomain domain)
{
    return is_domain_guests[domain];
}

static void set_for_guest(unsigned domain, CUpti_CallbackId id, bool enable)
{
    if (enable) {
        is_domain_guests[domain] = true;
        wanted[domain][id] |= FOR_GUEST;
    } else {
        wanted[domain][id] &= (uint8_t)~FOR_GUEST;
    }
}

static void set_domain_for_guest(unsigned domain, bool enable)
{
    for (CUpti_CallbackId id = 0; id < N_IDS; id++)
        set_for_guest(domain, id, enable);
    is_domain_guests[domain] = enable;
}

void gmd_share_add_guest(CUpti_CallbackFunc callback, void *data)
{
    guest_data = data;
    guest_callback = callback;
    guest_handle = subscriber;
}

void gmd_share_remove_guest(void)
{
    guest_callback = NULL;
    if (subscriber)
        gmd_guest_enable_all_domains(0, guest_handle);
    for (unsigned domain = 1; domain < N_DOMAINS; domain++)
        if (is_domain_guests[domain])
            set_domain_for_guest(domain, false);
    guest_handle = NULL;
}

bool gmd_share_has_guest(void)
{
    return guest_handle != NULL;
}

bool gmd_share_is_guest(CUpti_SubscriberHandle handle)
{
    return handle && handle == guest_handle && gmd_share_is_active();
}

CUptiResult gmd_guest_enable_callback(uint32_t enable, CUpti_SubscriberHandle handle,
                                      CUpti_CallbackDomain domain, CUpti_CallbackId id)
{
    if (!gmd_share_is_guest(handle) || !is_listed(domain, id))
        return gmd_cupti.cuptiEnableCallback(enable, handle, domain, id);

    /* Proton switches id 0, which names no callback. The driver takes it for the whole domain. */
    if (id == 0)
        return CUPTI_SUCCESS;

    if (enable || !gmd_share_we_listen_to(domain, id)) {
        CUptiResult result = gmd_cupti.cuptiEnableCallback(enable, subscriber, domain, id);
        if (result != CUPTI_SUCCESS)
            return result;
        if (!enable && gmd_share_we_listen_to(domain, id)) /* We began at that very moment. */
            gmd_share_enable(domain, id);
    }
    set_for_guest(domain, id, enable);
    return CUPTI_SUCCESS;
}

CUptiResult gmd_guest_enable_domain(uint32_t enable, CUpti_SubscriberHandle handle,
                                    CUpti_CallbackDomain domain)
{
    if (!gmd_share_is_guest(handle) || domain >= N_DOMAINS)
        return gmd_cupti.cuptiEnableDomain(enable, handle, domain);

    if (!enable && we_use(domain)) {
        /* One by one, as switching ours off even for an instant would miss allocations. */
        for (CUpti_CallbackId id = 1; id < N_IDS; id++)
            if (wanted[domain][id] == FOR_GUEST)
                gmd_guest_enable_callback(0, handle, domain, id);
        gmd_cupti.cuptiGetLastError(); /* Some of those ids do not exist. */
    } else {
        CUptiResult result = gmd_cupti.cuptiEnableDomain(enable, subscriber, domain);
        if (result != CUPTI_SUCCESS)
            return result;
        if (!enable && we_use(domain))
            apply(domain, FOR_US);
    }
    set_domain_for_guest(domain, enable);
    return CUPTI_SUCCESS;
}

static bool guest_wants_any(unsigned domain)
{
    for (CUpti_CallbackId id = 0; is_domain_guests[domain] && id < N_IDS; id++)
        if (wanted[domain][id] & FOR_GUEST)
            return true;
    return false;
}

CUptiResult gmd_guest_enable_all_domains(uint32_t enable, CUpti_SubscriberHandle handle)
{
    if (!gmd_share_is_guest(handle))
        return gmd_cupti.cuptiEnableAllDomains(enable, handle);

    for (unsigned domain = 1; domain < N_DOMAINS; domain++) {
        if (enable || guest_wants_any(domain))
            gmd_guest_enable_domain(enable, handle, (CUpti_CallbackDomain)domain);
        else
            is_domain_guests[domain] = false;
    }
    gmd_cupti.cuptiGetLastError(); /* Some of those domains do not exist. */
    return CUPTI_SUCCESS;
}

CUptiResult gmd_guest_get_callback_state(uint32_t *enable, CUpti_SubscriberHandle handle,
                                         CUpti_CallbackDomain domain, CUpti_CallbackId id)
{
    bool is_guest = gmd_share_is_guest(handle);
    CUptiResult result =
        gmd_cupti.cuptiGetCallbackState(enable, is_guest ? subscriber : handle, domain, id);
    if (result == CUPTI_SUCCESS && is_guest && is_listed(domain, id))
        *enable = (wanted[domain][id] & FOR_GUEST) != 0;
    return result;
}
