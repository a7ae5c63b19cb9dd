/* Asks the daemon the same queries again and again, and never waits for it. */
#ifndef GMD_CLI_TOP_POLLER_H
#define GMD_CLI_TOP_POLLER_H

#include "cli/base/base.h"
#include "cli/source/connection.h"

#define GMD_POLLER_MAX_QUERIES 3

struct gmd_outcome {
    json_object *answer; /* Owned. NULL if the daemon refused: */
    int code;
    struct gmd_error refusal;
};

/* The outcomes of all the queries. They appear together, so that they belong together. */
struct gmd_round {
    struct gmd_outcome outcomes[GMD_POLLER_MAX_QUERIES];
    uint64_t asked_ns; /* No figure is older than this. 0 for no round. */
};

struct gmd_poller {
    const struct gmd_options *options; /* Borrowed. */
    Gmd__Query queries[GMD_POLLER_MAX_QUERIES];
    size_t n_queries;
    struct gmd_connection connection;
    struct gmd_buffer text;
    struct gmd_round latest;
    struct gmd_round pending;
    size_t n_answered; /* In the pending round. */
    uint64_t due_ns;   /* Of the next round, or of giving up on the pending one. */
    int failure;       /* Why the last round was not finished, or 0. */
    struct gmd_error error;
};

void gmd_poller_init(struct gmd_poller *poller, const struct gmd_options *options);

/* Forgets all that it has, and asks these from now on. Their selectors must last. */
void gmd_poller_ask(struct gmd_poller *poller, const Gmd__Query *queries, size_t n_queries);

/* As asking nothing. Safe to repeat. */
void gmd_poller_deinit(struct gmd_poller *poller);

/* Call at due_ns, and when gmd_poller_fd is readable. Returns whether `latest` was replaced. */
bool gmd_poller_advance(struct gmd_poller *poller, uint64_t now_ns);

/* Starts a new round at once, as after a change to a query. */
void gmd_poller_hurry(struct gmd_poller *poller);

/* Where an answer is awaited, or -1. */
int gmd_poller_fd(const struct gmd_poller *poller);

/* Whether `latest` may be shown as the present. */
bool gmd_poller_is_current(const struct gmd_poller *poller, uint64_t now_ns);

#endif
