/* CUPTI's subscribers and their callbacks. There is room for one, unless all allow others. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

#include "cupti_sim.h"

#define N_IDS 1024
#define UNSAID 2

static struct CUpti_Subscriber_st {
    atomic_bool taken;
    _Atomic CUpti_CallbackFunc callback;
    void *_Atomic user_data;
    atomic_bool enabled[CUPTI_CB_DOMAIN_SIZE][N_IDS];
    atomic_bool silenced[CUPTI_CB_DOMAIN_SIZE];
    char name[64];
} subscribers[SIM_N_SUBSCRIBERS];
static const struct CUpti_Subscriber_st *const end = subscribers + SIM_N_SUBSCRIBERS;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic uint8_t allows_others = UNSAID;
static _Atomic int version_in_use;
static atomic_bool has_v1_subscriber;
static atomic_bool has_had_subscriber;

static CUpti_SubscriberHandle first_subscriber(void)
{
    for (CUpti_SubscriberHandle each = subscribers; each < end; each++) {
        if (each->taken)
            return each;
    }
    return NULL;
}

static bool is_subscribed(void)
{
    return first_subscriber() != NULL;
}

static bool wants(CUpti_SubscriberHandle one, CUpti_CallbackDomain domain, CUpti_CallbackId id)
{
    return atomic_load_explicit(&one->enabled[domain][id], memory_order_acquire) &&
           !atomic_load_explicit(&one->silenced[domain], memory_order_relaxed);
}

static bool wants_callback(CUpti_CallbackDomain domain, CUpti_CallbackId id)
{
    for (CUpti_SubscriberHandle each = subscribers; each < end; each++) {
        if (wants(each, domain, id))
            return true;
    }
    return false;
}

static void raise_callback(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data)
{
    for (CUpti_SubscriberHandle each = subscribers; each < end; each++) {
        CUpti_CallbackFunc callback = each->callback;
        if (callback && (allows_others != 1 || wants(each, domain, id)))
            callback(each->user_data, domain, id, data);
    }
}

__attribute__((constructor)) static void attach(void)
{
    static const struct sim_tool tool = {is_subscribed, wants_callback, raise_callback,
                                         sim_activity_is_enabled, sim_activity_record};
    sim_driver_attach(&tool);
}

int sim_subscriber_find(CUpti_SubscriberHandle handle)
{
    for (CUpti_SubscriberHandle each = subscribers; each < end; each++) {
        if (each == handle && each->taken)
            return (int)(each - subscribers);
    }
    return -1;
}

uint8_t sim_allows_others(void)
{
    return allows_others;
}

CUptiResult sim_use_version(int version)
{
    int before = 0;
    if (version == 1)
        has_v1_subscriber = true;
    if (atomic_compare_exchange_strong(&version_in_use, &before, version) || before == version)
        return CUPTI_SUCCESS;
    return sim_cupti_fail(CUPTI_ERROR_NOT_COMPATIBLE);
}

CUptiResult sim_switch_with_version(int version)
{
    static _Thread_local bool has_used_v1;

    has_used_v1 |= version == 1;
    return sim_use_version(has_used_v1 ? 1 : 2);
}

bool sim_is_initialized(void)
{
    return has_v1_subscriber || has_had_subscriber;
}

static const char *name_holder(CUpti_SubscriberHandle first)
{
    return has_v1_subscriber ? "CUPTI for <not provided>" : first->name;
}

static CUptiResult subscribe(CUpti_SubscriberHandle *out, CUpti_CallbackFunc callback, void *data,
                             int first_place, const struct gmd_subscriber_params *params)
{
    if (!out)
        return sim_cupti_fail(CUPTI_ERROR_INVALID_PARAMETER);
    if (sim_fault("cupti-too-new"))
        return sim_cupti_fail(CUPTI_ERROR_NOT_INITIALIZED);
    if (sim_fault("cupti-slow-subscribe"))
        usleep(2000);

    pthread_mutex_lock(&lock);
    int place = first_place;
    while (place < SIM_N_SUBSCRIBERS && subscribers[place].taken)
        place++;
    CUpti_SubscriberHandle first = first_subscriber();
    bool shares = gmd_subscriber_allows_others(params);
    /* cuptiSubscribe gets an idle V1 subscriber even beside one that allows no others. */
    bool has_room = !first || (shares && allows_others == 1) ||
                    (place == SIM_V1_SUBSCRIBER && has_v1_subscriber && allows_others == 0);
    bool is_refused = sim_fault("cupti-taken") || place == SIM_N_SUBSCRIBERS || !has_room ||
                      (shares && version_in_use == 1);
    if (params && params->holder)
        snprintf(params->holder, params->holder_bytes, "%s",
                 is_refused && first && !shares && allows_others == 0 ? name_holder(first) : "");
    if (!is_refused) {
        CUpti_SubscriberHandle added = *out = &subscribers[place];
        snprintf(added->name, sizeof(added->name), "CUPTI for %s",
                 params && params->name ? params->name : "<not provided>");
        allows_others = shares;
        added->user_data = data;
        added->callback = callback;
        added->taken = true;
        has_had_subscriber = true;
        if (place == SIM_V1_SUBSCRIBER)
            has_v1_subscriber = true;
    }
    pthread_mutex_unlock(&lock);
    return is_refused ? sim_cupti_fail(CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED)
                      : CUPTI_SUCCESS;
}

SIM_EXPORT CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *out, CUpti_CallbackFunc callback,
                                      void *user_data)
{
    return subscribe(out, callback, user_data, SIM_V1_SUBSCRIBER, NULL);
}

CUptiResult sim_subscribe_v2(CUpti_SubscriberHandle *out, CUpti_CallbackFunc callback, void *data,
                             struct gmd_subscriber_params *params)
{
    return subscribe(out, callback, data, SIM_V1_SUBSCRIBER + 1, params);
}

static bool is_valid(CUpti_SubscriberHandle subscriber, CUpti_CallbackDomain domain,
                     CUpti_CallbackId id)
{
    return sim_subscriber_find(subscriber) >= 0 && domain > CUPTI_CB_DOMAIN_INVALID &&
           domain < CUPTI_CB_DOMAIN_SIZE && id < N_IDS;
}

static void enable_domain(CUpti_SubscriberHandle subscriber, bool enable, int domain)
{
    subscriber->silenced[domain] = false;
    for (size_t id = 1; id < N_IDS; id++)
        subscriber->enabled[domain][id] = enable;
}

static void enable_all(CUpti_SubscriberHandle subscriber, bool enable)
{
    for (int domain = 0; domain < CUPTI_CB_DOMAIN_SIZE; domain++)
        enable_domain(subscriber, enable, domain);
}

static void unsubscribe(CUpti_SubscriberHandle subscriber)
{
    enable_all(subscriber, false);
    pthread_mutex_lock(&lock);
    subscriber->callback = NULL;
    subscriber->taken = false;
    if (!is_subscribed()) {
        allows_others = UNSAID;
        version_in_use = 0;
    }
    pthread_mutex_unlock(&lock);
}

SIM_EXPORT CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle subscriber)
{
    int number = sim_subscriber_find(subscriber);
    if (number < 0)
        return sim_cupti_fail(CUPTI_ERROR_INVALID_PARAMETER);
    if (number != SIM_V1_SUBSCRIBER)
        sim_activity_reset(number);
    unsubscribe(subscriber);
    return CUPTI_SUCCESS;
}

SIM_EXPORT CUptiResult cuptiFinalize(void)
{
    for (int number = 0; number < SIM_N_SUBSCRIBERS; number++)
        sim_activity_reset(number);
    for (CUpti_SubscriberHandle each = subscribers; each < end; each++) {
        unsubscribe(each);
    }
    has_v1_subscriber = false;
    sim_activity_set_clock(NULL, true);
    return CUPTI_SUCCESS;
}

SIM_EXPORT CUptiResult cuptiEnableCallback(uint32_t enable, CUpti_SubscriberHandle subscriber,
                                           CUpti_CallbackDomain domain, CUpti_CallbackId id)
{
    if (!is_valid(subscriber, domain, id))
        return sim_cupti_fail(CUPTI_ERROR_INVALID_PARAMETER);
    /* Id 0 switches the domain in the driver, while CUPTI believes the other ids to be on. */
    if (atomic_exchange(&subscriber->enabled[domain][id], enable) != (enable != 0) && id == 0)
        subscriber->silenced[domain] = !enable;
    return CUPTI_SUCCESS;
}

SIM_EXPORT CUptiResult cuptiEnableDomain(uint32_t enable, CUpti_SubscriberHandle subscriber,
                                         CUpti_CallbackDomain domain)
{
    if (!is_valid(subscriber, domain, 0))
        return sim_cupti_fail(CUPTI_ERROR_INVALID_PARAMETER);
    enable_domain(subscriber, enable, domain);
    return CUPTI_SUCCESS;
}

SIM_EXPORT CUptiResult cuptiEnableAllDomains(uint32_t enable, CUpti_SubscriberHandle subscriber)
{
    if (!is_valid(subscriber, CUPTI_CB_DOMAIN_DRIVER_API, 0))
        return sim_cupti_fail(CUPTI_ERROR_INVALID_PARAMETER);
    enable_all(subscriber, enable);
    return CUPTI_SUCCESS;
}

SIM_EXPORT CUptiResult cuptiGetCallbackState(uint32_t *out, CUpti_SubscriberHandle subscriber,
                                             CUpti_CallbackDomain domain, CUpti_CallbackId id)
{
    if (!out || !is_valid(subscriber, domain, id))
        return sim_cupti_fail(CUPTI_ERROR_INVALID_PARAMETER);
    *out = subscriber->enabled[domain][id];
    return CUPTI_SUCCESS;
}
