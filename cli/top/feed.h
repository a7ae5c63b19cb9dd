/* Asks the daemon the same queries again and again, and never waits for it. */
#ifndef GMD_TOP_FEED_H
#define GMD_TOP_FEED_H

#include "cli/base/answer.h"
#include "cli/base/options.h"
#include "cli/source/connection.h"

#define GMD_FEED_MAX_QUERIES 3

struct gmd_outcome {
    json_object *answer; /* Owned. NULL if the daemon refused: */
    int code;
    struct gmd_error refusal;
};

/* The outcomes of all the queries. They appear together, so that they belong together. */
struct gmd_round {
    struct gmd_outcome outcomes[GMD_FEED_MAX_QUERIES];
    uint64_t asked_ns; /* No figure is older than this. 0 for no round. */
};

struct gmd_feed {
    const struct gmd_options *options; /* Borrowed. */
    Gmd__Query queries[GMD_FEED_MAX_QUERIES];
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

void gmd_feed_init(struct gmd_feed *feed, const struct gmd_options *options);

/* Forgets all that it has, and asks these from now on. Their selectors must last. */
void gmd_feed_ask(struct gmd_feed *feed, const Gmd__Query *queries, size_t n_queries);

/* As asking nothing. Safe to repeat. */
void gmd_feed_deinit(struct gmd_feed *feed);

/* Call at due_ns, and when gmd_feed_fd is readable. Returns whether `latest` was replaced. */
bool gmd_feed_advance(struct gmd_feed *feed, uint64_t now_ns);

/* Starts a new round at once, as after a change to a query. */
void gmd_feed_hurry(struct gmd_feed *feed);

/* Where an answer is awaited, or -1. */
int gmd_feed_fd(const struct gmd_feed *feed);

/* Whether `latest` may be shown as the present. */
bool gmd_feed_is_current(const struct gmd_feed *feed, uint64_t now_ns);

#endif
