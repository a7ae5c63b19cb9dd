/* The settings of a job's limits as a message. */
#ifndef GMD_ASK_H
#define GMD_ASK_H

#include "common/limit_settings.h"
#include "proto/budget.pb-c.h"

/* GPU time is counted in these parts. */
#define GMD_WHOLE_GPU 10000U

/* The most that a process is granted, or keeps, beyond what it has needed lately. */
#define GMD_SPARE_GRANT_BYTES (UINT64_C(64) << 20)

struct gmd_ask {
    Gmd__LimitAsk message;
    Gmd__AskedLimits job;
    Gmd__AskedLimits shared;
};

static inline void gmd_asked_limits_init(Gmd__AskedLimits *message,
                                         struct gmd_asked_limits *asked_limits)
{
    gmd__asked_limits__init(message);
    message->n_memory_bytes = message->n_sm_percent = asked_limits->n_rows;
    message->memory_bytes = asked_limits->memory_bytes;
    message->sm_percent = asked_limits->sm_percent;
}

/* It borrows from the settings, and must not be moved. */
static inline void gmd_ask_init(struct gmd_ask *ask, struct gmd_limit_settings *settings)
{
    gmd__limit_ask__init(&ask->message);
    gmd_asked_limits_init(&ask->job, &settings->job);
    gmd_asked_limits_init(&ask->shared, &settings->shared);
    ask->message.job = &ask->job;
    ask->message.shared = &ask->shared;
    ask->message.shared_key = settings->shared_key;
    ask->message.is_default_cache = settings->is_default_cache;
}

#endif
