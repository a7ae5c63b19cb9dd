/* What the parts of the simulated CUPTI share. */
#ifndef GMD_SIM_CUPTI_SIM_H
#define GMD_SIM_CUPTI_SIM_H

#include "cuda/cupti_v2_abi.h"
#include "tests/sim/tool.h"

/*
 * Subscribers are numbered. The first is cuptiSubscribe's, and serves the V1 activity calls too.
 * Once either has been used it stays, with or without a callback.
 */
#define SIM_V1_SUBSCRIBER 0
#define SIM_N_SUBSCRIBERS 4

/* Defines a call whose declaration depends on the version of NVIDIA's headers. */
#define SIM_NEW_CALL(name, ...)                                                                    \
    SIM_EXPORT CUptiResult sim_##name(__VA_ARGS__) __asm__(#name);                                 \
    CUptiResult sim_##name(__VA_ARGS__)

/* Keeps an error for cuptiGetLastError, and returns it. */
CUptiResult sim_cupti_fail(CUptiResult error);

/* Returns its number, or -1. */
int sim_subscriber_find(CUpti_SubscriberHandle handle);
CUptiResult sim_subscribe_v2(CUpti_SubscriberHandle *out, CUpti_CallbackFunc callback, void *data,
                             struct gmd_subscriber_params *params);
/* 0 or 1, or 2 if no subscriber has said. */
uint8_t sim_allows_others(void);

/* Activity calls of version 1 and 2 do not mix, until the last subscriber has left. */
CUptiResult sim_use_version(int version);
/* The same for switching a kind. A thread that has done so with version 1 never gets version 2. */
CUptiResult sim_switch_with_version(int version);
/* True once CUPTI has had a subscriber, if only that of the V1 calls. */
bool sim_is_initialized(void);

/* Either pair may be NULL. */
struct sim_buffer_callbacks {
    CUpti_BuffersCallbackRequestFunc request;
    CUpti_BuffersCallbackCompleteFunc complete;
    gmd_request_v2_fn *request_v2;
    gmd_complete_v2_fn *complete_v2;
};

void sim_buffers_register(int subscriber, struct sim_buffer_callbacks callbacks);
void sim_buffers_add(int subscriber, const struct sim_work *work, uint64_t end_ns);
void sim_buffers_flush(int subscriber, bool is_forced);
size_t sim_buffers_take_dropped(int subscriber);

CUptiResult sim_activity_switch(int subscriber, CUpti_ActivityKind kind, bool enable);
CUptiResult sim_activity_dropped(int subscriber, size_t *out);
CUptiResult sim_activity_time(uint64_t *out);
/* A clock that a V2 call sets while a context exists does not give kernels its times. */
void sim_activity_set_clock(CUpti_TimestampCallbackFunc clock, bool times_kernels);
bool sim_activity_is_enabled(CUpti_ActivityKind kind);
void sim_activity_record(const struct sim_work *work);
/* Disables every kind, flushes, and forgets the callbacks. */
void sim_activity_reset(int subscriber);

#endif
