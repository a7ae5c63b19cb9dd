/* The parts of a process, each with the file that owns it. Texts are NULL when absent. */
#ifndef GMD_MODEL_STATE_PROC_PARTS_H
#define GMD_MODEL_STATE_PROC_PARTS_H

#include "model/state/placement.h"
#include "model/state/process_gpu.h"
#include "model/walk.h"

#define GMD_GAPS_MAX 32U
#define GMD_OOMS_MAX 16U

struct gmd_job;
struct gmd_meter;
struct gmd_oom;

/* Its memory, as counted against its user's quota. Owner: state/quota.c. */
struct gmd_proc_charge {
    uint64_t user; /* Its uid plus 1, so never 0; UINT64_MAX if that is unknown. */
    uint64_t bytes;
    uint64_t frame_bytes;  /* The part that ingest/stack_frames.c can give back, */
    uint64_t symbol_bytes; /* as it can this one. */
};

/* What the kernel says of it. Owner: ingest/lifecycle.c. */
struct gmd_proc_identity {
    uint32_t pid;
    bool has_uid;
    uint32_t uid;
    char *command;
    uint32_t parent_pid;
    char *parent_command;
    struct gmd_placement place;
};

/* What its injector said on connecting. Owner: ingest/lifecycle.c. */
struct gmd_proc_hello {
    bool has_come;
    bool traced;
    uint64_t instance;
    uint32_t namespace_pid;
    bool has_rank;
    uint32_t rank;
    char *run;
    char *pod_name;
    char *pod_namespace;
    char *untraced_reason;
    GMD_TABLE(char *) arguments;
    char *title; /* As private as those. */
};

/* Why its figures may fall short. Owner: ingest/status.c. */
struct gmd_proc_status {
    char *refused_reason;
    char *disconnect_reason;
    char *ledger_incomplete_reason;
    char *kernels_incomplete_reason;
    char *launches_incomplete_reason;
    char *hooks_reason;
    char *cupti_problem;
    /* These two only matter as differences, between a kernel mark and its answer. */
    uint64_t n_kernel_losses;
    uint64_t n_kernel_starts;
    bool is_late; /* In answering a Sync. Only a live daemon knows, so it is not saved. */
};

/* Its place in a job. Owner: jobs/. */
struct gmd_proc_member {
    struct gmd_job *job; /* Borrowed. NULL until a Hello, or until NVML lists the process. */
    bool is_running;     /* It counts in job->n_running. */
    bool is_welcomed;    /* The job does not await it from before a restart. */
    uint64_t goodbye_heard_ns;
    struct gmd_change_log
        queue; /* Changes that wait to be merged, with the job's slot for a site. */
};

/* The spaces that are on no GPU, and what all spaces share. Owner: ingest/ledger.c. */
struct gmd_proc_ledger {
    struct gmd_space_account pinned;
    struct gmd_space_account host;
    size_t n_logs; /* Spaces that have a change log, and are no views. */
};

/* The times whose records were lost. Owner: ingest/snapshot.c. */
struct gmd_proc_gaps {
    uint64_t times_ns[GMD_GAPS_MAX][2];
    size_t n;
};

/* Owner: state/meters.c. */
struct gmd_proc_meters {
    GMD_TABLE(struct gmd_meter) table;
    struct gmd_map ids; /* Of uint32_t. */
};

/* Owner: ingest/spans.c. */
struct gmd_proc_spans {
    GMD_TABLE(struct gmd_span_record) kept; /* The newest, in the order that they closed. */
    uint64_t n_dropped;
};

/* Owner: state/oom.c. */
struct gmd_proc_ooms {
    struct gmd_oom *reports[GMD_OOMS_MAX];
    size_t n;
    bool may_recover; /* Some report waits for a later allocation. */
};

#endif
