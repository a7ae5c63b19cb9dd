/* The steps of a query that consult the history. Loop thread only. */
#ifndef GMD_DAEMON_QUERY_HISTORY_STEPS_H
#define GMD_DAEMON_QUERY_HISTORY_STEPS_H

#include "daemon/query/query.h"

/* Starts a listing, or looks for processes that the query may mean and the model does not have. */
extern const struct gmd_query_step gmd_step_search_history;
/* After other steps: searches again if processes have left memory meanwhile. */
extern const struct gmd_query_step gmd_step_finish_search;

/* Waits briefly for new jobs to get what the history has of them. */
extern const struct gmd_query_step gmd_step_await_resuming;

/* For TOPIC_HISTORY. The first waits until ended processes are on their way to the disk. */
extern const struct gmd_query_step gmd_step_await_saving;
extern const struct gmd_query_step gmd_step_answer_history;

/* Safe on a query with no search. */
void gmd_query_end_search(struct gmd_query *query);

#endif
