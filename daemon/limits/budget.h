/*
 * The accounts of the limits, with no I/O and no clock. A budget is a set of processes, its
 * members, that share a limit. It has a GPU budget for each GPU that they use. A member has one
 * grant for each of its GPUs, which counts in all its budgets. The grants in a GPU budget add up to
 * no more than its limit, unless memory that could not be refused has been charged.
 */
#ifndef GMD_DAEMON_LIMITS_BUDGET_H
#define GMD_DAEMON_LIMITS_BUDGET_H

#include <sys/queue.h>

#include "common/map.h"
#include "common/nvml_abi.h"
#include "daemon/core/limit_rules.h"
#include "proto/ask.h"

/* A member has at most one budget of each kind, and always one of the first. The numbers are saved.
 */
enum gmd_budget_kind {
    GMD_BUDGET_RUN, /* A run, or else the one process. */
    GMD_BUDGET_SHARED,
    GMD_BUDGET_JOB, /* A Slurm job, pod or container. */
    GMD_BUDGET_CGROUP,
    GMD_N_BUDGET_KINDS,
};

TAILQ_HEAD(gmd_budgets, gmd_budget);

struct gmd_budget {
    TAILQ_ENTRY(gmd_budget) link;
    enum gmd_budget_kind kind;
    uint32_t uid;    /* Of its first member. */
    char *key;       /* Owned. What a process must show to join. */
    char *name;      /* Owned. What everybody may see. */
    bool is_private; /* No second process can join. */

    Gmd__LimitChange change; /* Takes the place of what the members ask for, */
    bool is_memory_uncapped; /* and of the cap too, once an administrator has set that limit. */
    bool is_sm_uncapped;
    uint32_t changed_by_uid; /* Who made the latest change. */

    struct gmd_limit cap;   /* The lowest of its members' defaults. */
    struct gmd_limit limit; /* In force on a GPU for which nobody asks for less. */

    LIST_HEAD(, gmd_member) members;
    size_t n_members;
    struct gmd_map gpu_budgets; /* By the UUID's hash, to an owned struct gmd_gpu_budget *. */
    bool is_dirty;              /* It has changed since its members were notified. */
    uint64_t empty_since_ns;
};

struct gmd_gpu_budget {
    struct gmd_budget *budget;
    char uuid[GMD_NVML_UUID_BYTES];
    LIST_HEAD(, gmd_grant) grants;
    bool was_over;

    /* Worked out from the grants. */
    struct gmd_limit limit;
    size_t n_grants;
    uint64_t granted_bytes;
    uint64_t used_bytes;
    uint32_t share; /* The most of the GPU's time that one grant may take; 0 for no limit. */
};

struct gmd_grant {
    struct gmd_member *member;
    uint32_t gpu; /* The member's id for it. */
    uint32_t ordinal;
    struct gmd_gpu_budget *gpu_budgets[GMD_N_BUDGET_KINDS];
    LIST_ENTRY(gmd_grant) links[GMD_N_BUDGET_KINDS];

    bool is_known; /* The member has reported the next four since it came under a limit. */
    uint64_t granted_bytes;
    uint64_t used_bytes;
    uint32_t demand;
    uint64_t answered_recall;
};

/* Zero means empty. */
struct gmd_member {
    struct gmd_budget *budgets[GMD_N_BUDGET_KINDS];
    LIST_ENTRY(gmd_member) links[GMD_N_BUDGET_KINDS];
    struct gmd_limit caps[GMD_N_BUDGET_KINDS]; /* From the configuration. */
    struct gmd_asked_limits *asked; /* Owned; of its run, then of its shared budget; or NULL. */
    struct gmd_grant **grants;      /* Owned; by GPU id - 1. */
    size_t n_grants;
    size_t grants_capacity;
};

/* Copies key and name. Returns NULL if memory ran out. */
struct gmd_budget *gmd_budget_new(enum gmd_budget_kind kind, const char *key, const char *name);
/* It must have no member. */
void gmd_budget_free(struct gmd_budget *budget);

static inline bool gmd_change_is_valid(const Gmd__LimitChange *change)
{
    return change->sm_percent <= 100 && change->memory_bytes <= INT64_MAX;
}

void gmd_budget_change(struct gmd_budget *budget, const Gmd__LimitChange *change, bool is_admins);

static inline bool gmd_budget_is_changed(const struct gmd_budget *budget)
{
    return budget->change.has_memory || budget->change.has_sm;
}

/* The lowest limits that it has on any GPU, in use or not. */
struct gmd_limit gmd_budget_lowest(const struct gmd_budget *budget);

/* Returns NULL if no member uses the GPU. */
struct gmd_gpu_budget *gmd_budget_find_gpu(const struct gmd_budget *budget, const char *uuid);

/* True once every member has reported its use of the GPU. */
bool gmd_gpu_budget_is_known(const struct gmd_gpu_budget *gpu_budget);

/*
 * Takes the member, with its grants, out of its budget of that kind and into this one, which may be
 * the same or NULL. Returns 0, or -ENOMEM with it in none of that kind.
 */
__attribute__((warn_unused_result)) int gmd_member_move(struct gmd_member *member,
                                                        enum gmd_budget_kind kind,
                                                        struct gmd_budget *budget,
                                                        struct gmd_limit cap);
/* Gives everything back, and leaves the member empty. Its budgets stay the caller's. */
void gmd_member_leave(struct gmd_member *member);

/* Replaces what it asks for. Returns 0, -EBADMSG or -ENOMEM. */
__attribute__((warn_unused_result)) int gmd_member_ask(struct gmd_member *member,
                                                       const Gmd__LimitAsk *ask);

/* Adds an empty grant for its next GPU id. Returns 0 or -ENOMEM. */
__attribute__((warn_unused_result)) int gmd_member_add_gpu(struct gmd_member *member,
                                                           const char *uuid, uint32_t ordinal);

/* Call after changing a grant's figures. */
void gmd_grant_update(struct gmd_grant *grant);

/* The most that the grant could be raised to now; UINT64_MAX with no limit. */
uint64_t gmd_grant_available_bytes(const struct gmd_grant *grant);

/* Raises it to want_bytes if that fits, and with is_generous a little further. */
void gmd_grant_raise(struct gmd_grant *grant, uint64_t want_bytes, bool is_generous);

/* What to tell the member of one GPU; with a NULL grant, of those that it does not use yet. */
Gmd__EffectiveLimit gmd_member_effective_limits(const struct gmd_member *member,
                                                const struct gmd_grant *grant);

#endif
