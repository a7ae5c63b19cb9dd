/*
 * A job: the processes of one Slurm job, pod, container or run on one host, or else one process.
 * The model owns its jobs, in model->jobs, and keeps an ended one for keep_ended_ns even if its
 * processes are forgotten sooner. docs/jobs.md has the rules.
 */
#ifndef GMD_MODEL_JOB_H
#define GMD_MODEL_JOB_H

#include "common/json_writer.h"
#include "model/recent.h"
#include "model/select.h"

#define GMD_JOB_GPUS_MAX GMD_GPUS_MAX

/* In order of precedence. */
enum gmd_job_kind {
    GMD_JOB_SLURM,
    GMD_JOB_POD,
    GMD_JOB_CONTAINER,
    GMD_JOB_RUN,
    GMD_JOB_FILE,
    GMD_JOB_PROCESS,
};

/* The members' allocated bytes together, as far as their records have been merged. */
struct gmd_job_level {
    uint64_t bytes;
    uint64_t peak_bytes;
    uint64_t peak_ns;
    struct gmd_recent recent;
};

/* One GPU of a job, or all together. */
struct gmd_job_slot {
    char uuid[GMD_UUID_BYTES];
    struct gmd_job_level level;
    int64_t peak_driver_bytes; /* Or GMD_UNKNOWN. */
    int64_t reading_bytes;     /* Only while a reading is summed. */
    bool had_ledger;           /* A member that has left was traced here. */
};

struct gmd_job {
    uint32_t id; /* Never reused in one model. */
    enum gmd_job_kind kind;
    /* "slurm:4211". Two jobs may have one name, as users choose those of runs; never one id. */
    char name[GMD_JOB_BYTES];
    const struct gmd_source *source; /* Of its first member, for the host and the clock. */
    bool has_uid;                    /* Of its first member. */
    uint32_t uid;
    char *command;  /* The same; or NULL. */
    char *pod_name; /* Self-reported, and public; or NULL. */
    char *pod_namespace;
    uint64_t start_ns;
    uint64_t end_ns; /* 0 while a member runs. A later member, as of the next step, revives it. */
    struct gmd_oom_counts ooms;
    bool is_looked_up; /* The history has said whether it had earlier steps. */
    size_t n_running;
    uint64_t n_processes;                 /* Forgotten ones too. */
    GMD_TABLE(struct gmd_proc *) members; /* Borrowed; those that the model still knows. */

    /* The rest is for this folder. Use gmd_job_measure. */
    struct gmd_model *model;
    char *scope;                          /* What a process must have to join. Private. */
    GMD_TABLE(struct gmd_job_slot) slots; /* The total, then each GPU. */
    char inexact_reason[GMD_LABEL_BYTES]; /* One that the members do not show. */
    uint64_t last_end_ns;
    uint64_t n_recorded; /* Its n_processes in the daemon that made the captures. */
    struct gmd_merge_mark {
        uint32_t key;
        uint64_t time_ns;
    } merged[2]; /* The newest change merged, and the newest of any other member. */
};

/* Any figure may be GMD_UNKNOWN. Allocated bytes are those of the traced members. */
struct gmd_job_figures {
    const char *uuid;               /* Borrowed; NULL for the total. */
    const struct gmd_node_gpu *gpu; /* Borrowed; NULL for the total, or until NVML shows it. */
    int64_t allocated_bytes;        /* Of the running members, so 0 once the job has ended. */
    int64_t peak_allocated_bytes;
    uint64_t peak_ns;
    int64_t recent_allocated_bytes; /* See recent.h. */
    int64_t driver_bytes;
    int64_t peak_driver_bytes; /* The largest sum in one reading. */
};

struct gmd_job_view {
    bool is_complete; /* allocated_bytes is exact. */
    /* Empty if the peaks are exact. */
    char inexact_reason[GMD_LABEL_BYTES];
    /* Records that are not merged yet may raise a peak. It passes within the window. */
    bool is_provisional;
    uint64_t n_processes; /* One that is in two captures counts once. */
    struct gmd_job_figures total;
    size_t n_gpus;
    struct gmd_job_figures gpus[GMD_JOB_GPUS_MAX]; /* In order of NVML's index. */
};

/*
 * The peaks are as of the last moment that all members have reported, so they are never too high
 * and at most a window old. The times are for gmd_recent_max. Returns 0 or -ENOMEM.
 */
__attribute__((warn_unused_result)) int gmd_job_measure(const struct gmd_job *job, uint64_t now_ns,
                                                        uint64_t window_ns,
                                                        struct gmd_job_view *out);

/* The larger of its peaks by the ledger and by NVML, to rank jobs by. Merges nothing. */
uint64_t gmd_job_settled_size(const struct gmd_job *job);

/* "slurm", "pod", "container", "run", "file" or "process". */
const char *gmd_job_kind_name(enum gmd_job_kind kind);

/* True if the selector matches a member, or the job itself if it asks nothing of a member. */
bool gmd_job_matches(const struct gmd_job *job, const Gmd__Selector *selector);

/* Writes the members of a JOB object (docs/jobs.md). All of it is public. */
void gmd_write_job(struct gmd_writer *writer, const struct gmd_job *job,
                   const struct gmd_job_view *view);

#endif
