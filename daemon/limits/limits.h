/*
 * Memory and compute limits: puts processes in budgets, answers their requests for grants, and
 * notifies their injectors of the limits in force. Loop thread only.
 */
#ifndef GMD_DAEMON_LIMITS_LIMITS_H
#define GMD_DAEMON_LIMITS_LIMITS_H

#include "daemon/limits/placement.h"
#include "daemon/limits/saved_changes.h"
#include "daemon/nvml/nvml.h"
#include "daemon/process/process.h"

/* A process that is in budgets, from its Hello until its exit or exec. */
struct gmd_limited_process {
    struct gmd_member member;    /* First, so that a grant's member can be cast. */
    struct gmd_process *process; /* Borrowed. */
    char run[256];               /* From its Hello. */
    bool cannot_refuse;

    bool is_subscribed; /* It is sent the limits in force. */
    uint64_t sent_hash; /* Of the last ones on this connection. */
    uint64_t recall;
    uint64_t recall_since_ns; /* 0 if none is owed an answer. */

    /* A request that waits, with its connection held, for the others to give back. */
    struct gmd_grant *waiting_grant;
    bool is_waiting; /* False once the connection has been resumed. */
    LIST_ENTRY(gmd_limited_process) waiting_link;
    uint64_t want_bytes;
    uint64_t awaited_recall;
    uint64_t deadline_ns;
};

struct gmd_limits {
    /* Borrowed. */
    struct gmd_core *core;
    const struct gmd_processes *processes;
    const struct gmd_readings *readings;

    struct gmd_map by_key;      /* To an owned struct gmd_limited_process *. */
    struct gmd_budgets budgets; /* Owned; by when they were made or last emptied. */
    LIST_HEAD(, gmd_limited_process) waiting;
    uint64_t last_recall;
    bool is_dirty;
    uint64_t notified_ns;

    bool has_matched[GMD_RULES_MAX]; /* For each rule, since the settings were read. */
    struct gmd_saved_changes saved;
};

/* limits.c */

void gmd_limits_init(struct gmd_limits *limits, struct gmd_core *core,
                     const struct gmd_processes *processes, const struct gmd_readings *readings);
/* Call it after the last connection has closed, and before the processes are freed. */
void gmd_limits_deinit(struct gmd_limits *limits);
void gmd_limits_tick(struct gmd_limits *limits, uint64_t now_ns);

/* Call when the core's rules have been replaced. */
void gmd_limits_apply_rules(struct gmd_limits *limits);

/* Changes a budget's limits, tells its members, and has the change saved. */
void gmd_limits_change(struct gmd_limits *limits, struct gmd_budget *budget,
                       const Gmd__LimitChange *change, const struct gmd_viewer *by);

/* These three take a report that the daemon has otherwise accepted. An error ends the connection.
 */
__attribute__((warn_unused_result)) int gmd_limits_join(struct gmd_limits *limits,
                                                        struct gmd_process *process,
                                                        const Gmd__Hello *hello,
                                                        struct gmd_error *error);
__attribute__((warn_unused_result)) int gmd_limits_ask(struct gmd_limits *limits,
                                                       struct gmd_process *process,
                                                       const Gmd__LimitAsk *ask,
                                                       struct gmd_error *error);
__attribute__((warn_unused_result)) int gmd_limits_define(struct gmd_limits *limits,
                                                          struct gmd_process *process,
                                                          const Gmd__Definition *definition,
                                                          struct gmd_error *error);

/* The process has ended or called exec. Safe to repeat. */
void gmd_limits_leave(struct gmd_limits *limits, uint32_t key);

/* Returns NULL if the process is in no budget. */
static inline struct gmd_limited_process *gmd_limits_find(const struct gmd_limits *limits,
                                                          uint32_t key)
{
    struct gmd_limited_process **slot = gmd_map_find(&limits->by_key, key);
    return slot ? *slot : NULL;
}

/* Returns NULL if there is none. */
struct gmd_budget *gmd_limits_find_budget(const struct gmd_limits *limits,
                                          enum gmd_budget_kind kind, const char *key);

/* enforcement.c */

/* True if a process of the budget's Slurm job, pod or container is on a GPU with no injector. */
bool gmd_limits_has_outsider(const struct gmd_limits *limits, const struct gmd_budget *budget);

/* True if every process that belongs in the budget can be held to its limits. */
bool gmd_limits_are_enforced(const struct gmd_limits *limits, const struct gmd_budget *budget);

/* grant_request.c */

/* Returns 0, -EAGAIN if the connection will be resumed for it, or an error that ends that. */
__attribute__((warn_unused_result)) int
gmd_limits_request_grant(struct gmd_limits *limits, const struct gmd_process_connection *connection,
                         const Gmd__GrantRequest *request, struct gmd_error *error);

/* Ends a request's wait, if there is one, and forgets it. Accepts NULL. */
void gmd_limits_cancel_request(struct gmd_limited_process *limited);

/* Call in each turn. */
void gmd_limits_work(struct gmd_limits *limits);

/* notify.c */

/* Sends the process the limits in force now, if they have changed. */
void gmd_limits_notify(struct gmd_limited_process *limited);

/* The same for every member of a budget. */
void gmd_limits_notify_members(const struct gmd_budget *budget);

/* view.c */

void gmd_limits_show(const struct gmd_limits *limits, struct gmd_client *client,
                     const Gmd__LimitLook *look);

#endif
