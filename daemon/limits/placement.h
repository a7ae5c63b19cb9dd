/* Which budgets a process belongs to, and which defaults hold for it. Loop thread only. */
#ifndef GMD_DAEMON_LIMITS_PLACEMENT_H
#define GMD_DAEMON_LIMITS_PLACEMENT_H

#include "daemon/limits/budget.h"
#include "daemon/process/process.h"

/* What is known of a process, traced or not. All is borrowed. */
struct gmd_applicant {
    uint32_t uid;
    uint32_t pid;
    const struct gmd_cgroup *cgroup;
    const struct gmd_cgroup *own_cgroup; /* The daemon's. */
    const char *run;                     /* Empty outside a run. */
    uint64_t start;                      /* Tells it from other processes with its PID. */
    uint64_t shared_key;                 /* These two are a LimitAsk's. */
    bool is_default_cache;
};

#define GMD_BUDGET_KEY_BYTES 1024

/* One budget, whether it exists yet or not. */
struct gmd_budget_place {
    char key[GMD_BUDGET_KEY_BYTES]; /* Empty if the process has no budget of that kind. */
    char name[GMD_BUDGET_KEY_BYTES + 16];
    bool is_private;
    const struct gmd_rule *rules[2]; /* Borrowed; those that apply, or NULL. */
    struct gmd_limit cap;            /* The lowest of them. */
};

void gmd_budget_place_find(struct gmd_budget_place *out, enum gmd_budget_kind kind,
                           const struct gmd_applicant *applicant, const struct gmd_rules *rules);

#endif
