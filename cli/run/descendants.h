/* Follows the job's process tree in /proc. One thread at a time. */
#ifndef GMD_CLI_RUN_DESCENDANTS_H
#define GMD_CLI_RUN_DESCENDANTS_H

#include <stddef.h>

#include "cli/run/cuda_signs.h"
#include "common/map.h"

struct gmd_descendant {
    uint32_t pid;
    char command[16];
    uint64_t started_ns;
    bool has_ended;
    bool has_sent_notice;
    enum gmd_cuda_sign sign; /* The strongest so far. */

    uint32_t n_threads;
    unsigned n_thread_looks_left;
    unsigned n_denials; /* In a row. */
};

struct gmd_descendants {
    uint32_t job_pid;
    char *variables[GMD_N_TRACING_VARIABLES]; /* Owned. Each NAME=VALUE that a traced job has. */
    struct gmd_descendant *items;             /* All that were ever seen. */
    size_t n_items;
    size_t capacity;
    size_t n_running;
    struct gmd_map by_pid;    /* Every process of the last scan, ours or not. */
    struct gmd_map notice_ns; /* Of uint64_t, by PID: when the last notice came. */
    uint64_t n_scans;
};

/*
 * Takes over the variables. Call it before the job has children: every other process that exists
 * then is not the job's. Returns false if /proc is missing, or is another PID namespace's.
 */
bool gmd_descendants_init(struct gmd_descendants *tree, uint32_t job_pid, char *injection,
                          char *token);
void gmd_descendants_deinit(struct gmd_descendants *tree);

/* Finds new ones, looks for signs of CUDA, and reaps the orphans that we have adopted. */
void gmd_descendants_scan(struct gmd_descendants *tree);

void gmd_descendants_note_notice(struct gmd_descendants *tree, uint32_t pid);

#endif
