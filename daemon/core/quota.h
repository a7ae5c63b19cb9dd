/* Limits what one user, and all users together, can make the daemon hold. Loop thread only. */
#ifndef GMD_DAEMON_CORE_QUOTA_H
#define GMD_DAEMON_CORE_QUOTA_H

#include "common/map.h"
#include "daemon/core/config.h"
#include "daemon/core/rate.h"

enum gmd_resource {
    GMD_RESOURCE_CONNECTIONS,
    GMD_RESOURCE_DESCRIPTORS,
    GMD_RESOURCE_BUFFER_BYTES,
    GMD_RESOURCE_SYMBOL_BYTES, /* Code addresses that the symbolizer keeps. */
    GMD_N_RESOURCES,
};

/* Each has its own rate, so that refusals cannot displace out-of-memory lines. */
enum gmd_log_topic {
    GMD_LOG_REFUSALS,
    GMD_LOG_OOMS,
    GMD_N_LOG_TOPICS,
};

struct gmd_quotas {
    uint64_t user_limit[GMD_N_RESOURCES];
    uint64_t total_limit[GMD_N_RESOURCES];
    uint64_t used[GMD_N_RESOURCES];
    uint64_t n_refused[GMD_N_RESOURCES];
    struct gmd_map users; /* uid + 1 to an owned struct gmd_user *. */
};

struct gmd_user {
    struct gmd_quotas *quotas; /* Borrowed. */
    uint32_t uid;
    uint64_t used[GMD_N_RESOURCES];
    struct gmd_rate log_rates[GMD_N_LOG_TOPICS];
    struct gmd_rate nvml_rate;
    uint64_t answered_turn; /* The turn of the loop in which a query was last answered. */
};

/* What one object uses of a quota. It is embedded in that object. */
struct gmd_charge {
    struct gmd_user *user; /* Borrowed; it lasts while it has anything in use. */
    enum gmd_resource resource;
    uint64_t amount;
};

/* n_descriptors is how many the daemon may have open. */
void gmd_quotas_init(struct gmd_quotas *quotas, const struct gmd_config *config,
                     uint64_t n_descriptors);
/* What is in use beyond a new limit stays, and nothing is added to it. */
void gmd_quotas_set_limits(struct gmd_quotas *quotas, const struct gmd_config *config,
                           uint64_t n_descriptors);
/* Every charge must have been released. */
void gmd_quotas_deinit(struct gmd_quotas *quotas);

/* Finds or makes the user's account. Returns NULL if memory ran out. */
struct gmd_user *gmd_quotas_user(struct gmd_quotas *quotas, uint32_t uid);

/* Reports lines that were held back, and forgets users who hold nothing and whose rates have
 * recovered. */
void gmd_quotas_sweep(struct gmd_quotas *quotas, uint64_t now_ns);

/*
 * Changes the amount. Returns 0, or -EDQUOT with nothing changed and the limit named in error.
 * Root is exempt from the overall limits that a query needs room in, and so can look at a daemon
 * that others have filled.
 */
__attribute__((warn_unused_result)) int gmd_charge_set(struct gmd_charge *charge, uint64_t amount,
                                                       struct gmd_error *error);

/* Adds to the amount if there is room. For a caller that has nobody to give the reason to. */
__attribute__((warn_unused_result)) bool gmd_charge_try_add(struct gmd_charge *charge,
                                                            uint64_t extra);

/* The same for what can be done without. It leaves half of each limit, and counts no refusal. */
__attribute__((warn_unused_result)) bool gmd_charge_try_add_spare(struct gmd_charge *charge,
                                                                  uint64_t extra);

/* Gives back what is above amount. */
void gmd_charge_lower(struct gmd_charge *charge, uint64_t amount);

/* Gives everything back. Safe on a zeroed charge, and safe to repeat. */
void gmd_charge_release(struct gmd_charge *charge);

/* True if one more line about this user may be logged. */
bool gmd_user_may_log(struct gmd_user *user, enum gmd_log_topic topic, uint64_t now_ns);

#endif
