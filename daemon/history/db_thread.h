/*
 * The one thread that touches the history's file. It writes entries in batches, and runs searches
 * between them. These functions are for the loop thread, and only the last waits for the disk.
 */
#ifndef GMD_DAEMON_HISTORY_DB_THREAD_H
#define GMD_DAEMON_HISTORY_DB_THREAD_H

#include <uv.h>

#include "daemon/history/db_recovery.h"

struct gmd_db_thread;

struct gmd_db_thread_state {
    struct gmd_disk_state disk;
    uint64_t busy_since_ns; /* When its present round of work began; 0 while it sleeps. */
    uint64_t n_written;
    uint64_t n_dropped; /* For lack of room in the queue. */
    uint64_t n_queued;
    uint64_t n_states_queued; /* Entries with only a state, which the other counts leave out. */
};

/* The loop makes a turn whenever a search is done. */
int gmd_db_thread_new(struct gmd_db_thread **out, uv_loop_t *loop,
                      const struct gmd_db_recovery_options *options, uint64_t max_queue_bytes);

/* How large a capture of that user's, who may be GMD_NO_FIGURE, the queue would take now. */
size_t gmd_db_thread_room(struct gmd_db_thread *db_thread, int64_t uid);

/* Takes the entry over. NULL, and one for which its user has no room, count as dropped and
 * give false. */
bool gmd_db_thread_add(struct gmd_db_thread *db_thread, struct gmd_entry *entry);

/* The search is the database thread's until it is done. The entries added before it are written
 * first. */
void gmd_db_thread_ask(struct gmd_db_thread *db_thread, struct gmd_search *search);
bool gmd_db_thread_is_done(struct gmd_db_thread *db_thread, const struct gmd_search *search);
/* Frees the search, now or once it is done. */
void gmd_db_thread_release(struct gmd_db_thread *db_thread, struct gmd_search *search);

void gmd_db_thread_get_state(struct gmd_db_thread *db_thread, struct gmd_db_thread_state *out);

/*
 * Every search must have been released. Waits a few seconds for the queue to be written, and gives
 * the last state. The loop must run on to free the database thread. Returns false if the thread is
 * still busy; the process must then end with _exit.
 */
bool gmd_db_thread_close(struct gmd_db_thread *db_thread, struct gmd_db_thread_state *out);

#endif
