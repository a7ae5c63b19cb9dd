/*
 * The loop's side of the history: it hands ended processes and jobs to the clerk, and reports the
 * history's health. Loop thread only.
 */
#ifndef GMD_HISTORY_ARCHIVE_H
#define GMD_HISTORY_ARCHIVE_H

#include "common/map.h"
#include "model/ask.h"
#include "model/feed.h"
#include "model/walk.h"

struct gmd_daemon;
struct gmd_job;

struct gmd_archive {
    const char *folder;      /* Borrowed; NULL for none. */
    struct gmd_clerk *clerk; /* NULL while history is off. */
    uint64_t daemon_ns;      /* The wall clock at the start, which names this run of the daemon. */
    struct gmd_map waiting;  /* Keys of ended processes not yet handed over, to their end_ns. */
    bool is_sealed; /* Connections are being closed, so whatever ends now would seem killed. */

    uint32_t last_job_id;       /* The newest job that earlier.c has come to, */
    struct gmd_search *earlier; /* and its search while the clerk has that. */
    uint64_t retry_earlier_ns;  /* When to go over the jobs again after a failure; else 0. */

    /* What the log has said. */
    struct gmd_error logged_problem;
    uint64_t logged_set_aside;
    uint64_t logged_dropped;
    uint64_t logged_dropped_ns;
};

/* The counts are since the daemon started, apart from n_set_aside. */
struct gmd_archive_health {
    bool is_enabled;
    bool is_failing;          /* Nothing is being written, */
    struct gmd_error problem; /* for this reason, or because history is off. */
    int64_t file_bytes;       /* -1 if unknown. */
    uint64_t n_written;
    uint64_t n_dropped;
    uint64_t n_queued;
    uint64_t n_errors;
    uint64_t n_set_aside;            /* Damaged files in the folder, */
    struct gmd_error set_aside_path; /* and the newest of them. */
};

/* Fill in the folder first. */
__attribute__((warn_unused_result)) int gmd_archive_init(struct gmd_daemon *daemon);
/* Writes what is left. Returns false if the disk hangs; the process must then end with _exit. */
bool gmd_archive_close(struct gmd_daemon *daemon);

void gmd_archive_note_end(struct gmd_daemon *daemon, uint32_t key);
/* The model's callbacks, whose context is the daemon. */
void gmd_archive_on_forget(void *context, const struct gmd_proc *proc);
void gmd_archive_on_job_ended(void *context, const struct gmd_job *job);

/* Hands over the ended processes whose stacks have names, and looks new jobs up. In each turn. */
void gmd_archive_work(struct gmd_daemon *daemon);
void gmd_archive_tick(struct gmd_daemon *daemon, uint64_t now_ns);

/* True if a process that ended by then has not been handed over. */
bool gmd_archive_is_behind(const struct gmd_daemon *daemon, uint64_t time_ns);
/* True while an ended process's last reports, or its stacks' names, are still to come. */
bool gmd_archive_awaits_ended(const struct gmd_daemon *daemon);

struct gmd_archive_health gmd_archive_health(const struct gmd_daemon *daemon);

#endif
