/*
 * Finds what the history has of a job that the model takes for new: its steps before a restart of
 * the daemon, or before a pause longer than keep_ended. Loop thread only.
 */
#ifndef GMD_HISTORY_EARLIER_H
#define GMD_HISTORY_EARLIER_H

struct gmd_daemon;

/* Looks the new jobs up one at a time, and never waits. Call in each turn while history is on. */
void gmd_earlier_work(struct gmd_daemon *daemon);

/* Call before the clerk is closed. */
void gmd_earlier_stop(struct gmd_daemon *daemon);

#endif
