/*
 * Serves each Query and Record. One follows a plan: a list of steps that act, or wait for a bounded
 * time, on the services below. Loop thread only.
 */
#ifndef GMD_DAEMON_QUERY_QUERY_H
#define GMD_DAEMON_QUERY_QUERY_H

#include "daemon/client/client.h"
#include "daemon/history/history.h"
#include "daemon/limits/limits.h"
#include "daemon/recording/recording.h"
#include "daemon/symbols/symbols.h"

struct gmd_query;

/* What the steps ask. All are borrowed. */
struct gmd_query_services {
    struct gmd_processes *processes;
    struct gmd_readings *readings;
    struct gmd_limits *limits;
    struct gmd_symbolizer *symbolizer;
    struct gmd_history *history;
    struct gmd_recordings *recordings;
};

struct gmd_queries {
    struct gmd_core *core; /* Borrowed. */
    struct gmd_query_services services;
    TAILQ_HEAD(, gmd_query) all;
};

struct gmd_query_step {
    /* Returns 0, or an error with query->error filled in, which ends the query. May be NULL. */
    int (*begin)(struct gmd_query *query);
    /* Asked in each turn until it is true or the limit has passed. NULL: true at once. */
    bool (*is_done)(struct gmd_query *query);
    uint64_t limit_ns; /* 0: none. */
};

/* A process that the query is about. */
struct gmd_target {
    uint32_t key;
    uint64_t sync; /* The answer that the current step waits for. */
};

struct gmd_query {
    struct gmd_query **owner;  /* Cleared when the query is freed. */
    struct gmd_client *client; /* Borrowed, as are the next three. */
    struct gmd_queries *queries;
    struct gmd_core *core;
    const struct gmd_query_services *services;
    TAILQ_ENTRY(gmd_query) link;
    Gmd__Request *request;
    Gmd__Selector selector; /* The request's, or an empty one. */
    bool is_stop_requested;

    const struct gmd_query_step *const *step; /* In a plan, which ends with NULL. */
    bool has_begun;
    uint64_t began_ns;
    uint64_t began_turn;
    uint64_t deadline_ns; /* Set from the step's limit before it begins; 0 for none. */
    size_t n_ready;       /* The first so many targets need no more waiting in this step. */

    struct gmd_target *targets;
    size_t n_targets;
    size_t targets_capacity;
    bool has_asked_for_cupti;
    uint64_t next_flush_ns;
    struct gmd_kernel_mark *mark;
    struct gmd_charge mark_charge;
    struct gmd_recording *recording;
    struct gmd_search *search; /* Of the history; owned, until it is released. */
    struct gmd_error error;
};

void gmd_queries_init(struct gmd_queries *queries, struct gmd_core *core,
                      const struct gmd_query_services *services);

/* Sets *owner from a frame that holds a Query or a Record, until that has been answered. */
__attribute__((warn_unused_result)) int
gmd_query_start(struct gmd_query **owner, struct gmd_queries *queries, struct gmd_client *client,
                const struct gmd_frame *frame, struct gmd_error *error);

/* Accepts NULL. */
void gmd_query_free(struct gmd_query *query);

/* Takes every query as far as it can go. Call in each turn. */
void gmd_queries_advance(struct gmd_queries *queries);

/* Ends every query and recording, saying that the daemon is stopping. */
void gmd_queries_abort(struct gmd_queries *queries);

static inline bool gmd_query_is_recording(const struct gmd_query *query)
{
    return query->recording != NULL;
}

#endif
