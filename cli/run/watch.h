/*
 * What `run` sees of the job for itself: its injectors' notices, and its process tree. The daemon
 * knows only the processes that reach it. A thread gathers this, so that no query delays a look.
 */
#ifndef GMD_CLI_RUN_WATCH_H
#define GMD_CLI_RUN_WATCH_H

#include <pthread.h>

#include "cli/base/answer.h"
#include "cli/run/descendants.h"
#include "common/error.h"

/* The thread's from start to stop. */
struct gmd_run_watch {
    const char *token; /* Borrowed. */
    bool is_for_checks;
    bool has_tree;
    bool is_running;
    int notice_fd;
    int stop_fd;
    pthread_t thread;
    uint64_t scanned_ns; /* When the last scan began, or 0. */
    struct gmd_descendants tree;
    json_object *notices;   /* [{"pid", "own_pid", "command", "reason"}] */
    struct gmd_error doubt; /* Not empty: why it may have missed processes. */
};

/*
 * Call before the job starts. For checks it adopts the job's orphans, so that none leaves the tree.
 */
struct gmd_run_watch *gmd_run_watch_new(uint32_t job_pid, const char *injector, const char *token,
                                        bool is_for_checks);

/* True while a verdict rests on it: a check, or that no process used CUDA. It looks often then. */
static inline bool gmd_run_watch_is_close(const struct gmd_run_watch *watch)
{
    return watch->is_for_checks || gmd_length(watch->notices) == 0;
}

/* How long to rest after a scan that took this much CPU time. */
uint64_t gmd_run_watch_rest_ns(bool is_close, uint64_t cpu_ns);

/* These take NULL. */
void gmd_run_watch_start(struct gmd_run_watch *watch);
/* Call once the job has ended. For checks, it gives the rest of the tree a second to end. */
void gmd_run_watch_stop(struct gmd_run_watch *watch);
void gmd_run_watch_free(struct gmd_run_watch *watch);

#endif
