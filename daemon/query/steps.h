/* The steps that queries and recordings are made of. */
#ifndef GMD_DAEMON_QUERY_STEPS_H
#define GMD_DAEMON_QUERY_STEPS_H

#include "daemon/query/query.h"

static inline const struct gmd_viewer *gmd_query_viewer(const struct gmd_query *query)
{
    return &query->client->peer.viewer;
}

/* steps.c */

/* Both return 0, or an error with query->error filled in. */
__attribute__((warn_unused_result)) int gmd_query_add_target(struct gmd_query *query, uint32_t key);
__attribute__((warn_unused_result)) int gmd_query_send(struct gmd_query *query,
                                                       const struct gmd_buffer *json);

/* waits.c. When a limit passes, the plan goes on with what is known. */

/* Takes in what was readable, and what had ended, when the step began. */
extern const struct gmd_query_step gmd_step_settle;
/* Has the targets send what they have queued and a Sample; the second, finished kernels too. */
extern const struct gmd_query_step gmd_step_sync;
extern const struct gmd_query_step gmd_step_sync_kernels;
/* The second again, only if gmd_step_start_cupti had something to start. */
extern const struct gmd_query_step gmd_step_sync_after_start;
/* Gets a Reading that begins after this step does, if a target is running. */
extern const struct gmd_query_step gmd_step_fresh_reading;
/* That, and a sync, only while the target's breakdown does not match the newest Reading. */
extern const struct gmd_query_step gmd_step_reading_if_unmatched;
extern const struct gmd_query_step gmd_step_sync_if_unmatched;
/* Gets a Reading, but waits long only if there is no tolerably new one. */
extern const struct gmd_query_step gmd_step_recent_reading;
/* Waits for the daemon's first Reading, which is a failure after nvml_timeout at the latest. */
extern const struct gmd_query_step gmd_step_first_reading;
/* Waits for the targets' addresses to be named; the second, where names are a small part. */
extern const struct gmd_query_step gmd_step_symbols;
extern const struct gmd_query_step gmd_step_brief_symbols;
/* Gives each user one answer in a turn, so that many queries of one delay no other. */
extern const struct gmd_query_step gmd_step_await_turn;

/* actions.c */

/* Targets the one process that the selector means; the second, only if it is the viewer's. */
extern const struct gmd_query_step gmd_step_resolve;
extern const struct gmd_query_step gmd_step_resolve_own;
/* Targets every selected process of the viewer's. */
extern const struct gmd_query_step gmd_step_select;
/* The same, but fails if a recording by PID or key would be empty. */
extern const struct gmd_query_step gmd_step_select_recorded;
/* Targets the running members of the selected jobs whose peaks are not yet certain. */
extern const struct gmd_query_step gmd_step_select_jobs;
/* Targets the processes in the recording. */
extern const struct gmd_query_step gmd_step_select_members;
extern const struct gmd_query_step gmd_step_answer;
extern const struct gmd_query_step gmd_step_start_recording;
/* Lasts until a StopRecord, or the end of a process that was selected by PID or key. */
extern const struct gmd_query_step gmd_step_record;
extern const struct gmd_query_step gmd_step_finish_recording;

/* window.c */

/* If the target lacks CUPTI, has it start that, so that none of the window goes to the start. */
extern const struct gmd_query_step gmd_step_start_cupti;
/* Keeps the target's records on until the work that it had queued without them has run. */
extern const struct gmd_query_step gmd_step_drain;
/* Marks the kernel totals and keeps the target's records on for the query's window. */
extern const struct gmd_query_step gmd_step_window;
/* Waits for the records of the work that ended in the window. */
extern const struct gmd_query_step gmd_step_last_records;

/* limit_change.c and limit_list.c */

/* True if the query means the budget, and that has a limit to show. */
bool gmd_query_selects_budget(const struct gmd_query *query, const struct gmd_budget *budget);
/* Makes the query's change, if it has one, and targets the members of the budgets that it means. */
extern const struct gmd_query_step gmd_step_select_budgets;
extern const struct gmd_query_step gmd_step_answer_limits;

/* nvml_release.c */

/* Does what the query's nvml_action says, and waits for a Reading that shows it. */
extern const struct gmd_query_step gmd_step_switch_nvml;
/* Answers with NVML's state, and what the daemon still holds of the driver. */
extern const struct gmd_query_step gmd_step_describe_nvml;

#endif
