/* The program that `run` starts. There is one at a time, as signal handlers are global. */
#ifndef GMD_CLI_RUN_CHILD_H
#define GMD_CLI_RUN_CHILD_H

#include <signal.h>

#include "cli/base/answer.h"

struct gmd_child {
    pid_t pid;
    int gate_fd;
    int wait_status; /* Once gmd_child_wait has returned true. */
};

/*
 * Forks a child that waits to run argv with these variables added, so that its PID is known before
 * it starts. From here on signals are passed on to it. Call it before making any thread.
 * With keeps_stdout, what the child writes there goes to stderr.
 */
int gmd_child_prepare(struct gmd_child *job, char **argv, json_object *variables,
                      bool keeps_stdout);

/* Lets it start. Returns 0, or the error of exec with the child reaped. */
int gmd_child_start(struct gmd_child *job);

/* Ends it before it has started. */
void gmd_child_cancel(struct gmd_child *job);

/* Returns true once it has ended, and false if wait_ns pass first. */
bool gmd_child_wait(struct gmd_child *job, uint64_t wait_ns);

/* As a shell shows it: 128 + N for a signal. */
int gmd_child_exit_status(const struct gmd_child *job);

/* If a signal ended the job, ends this process with the same one. */
void gmd_child_forward_death(const struct gmd_child *job);

#endif
