/*
 * Events in, answers out. The model does no I/O and reads no clock, so the daemon and
 * `gpumemctl --file` give the same answers. It trusts no event. One thread only.
 */
#ifndef GMD_MODEL_H
#define GMD_MODEL_H

#include <stdbool.h>

#include "common/buffer.h"
#include "proto/capture.pb-c.h"
#include "proto/wire.pb-c.h"

struct gmd_job;
struct gmd_model;
struct gmd_proc;

struct gmd_model_options {
    uint64_t keep_ended_ns;   /* Ended processes are forgotten after this long, */
    size_t max_ended;         /* or oldest first beyond this number. */
    size_t history_points;    /* The bound on one process's history before it is thinned. */
    uint64_t max_user_bytes;  /* The model's memory for one user's processes, */
    uint64_t max_total_bytes; /* and for all. Ended processes give way to running ones. */
    uint64_t idle_after_ns;   /* Memory held with no work for this long is waste. */
    uint64_t unused_after_ns; /* So is a context that holds and runs nothing for this long. */
    /* Once all histories together take this much, each grows only to a small share. */
    uint64_t shared_history_bytes;
    /* If not NULL, called after each event about a process that was applied in full. */
    void (*on_applied)(void *context, const struct gmd_proc *proc, const Gmd__Event *event);
    /* If not NULL, called when a job's last running process has ended. Its peak is then final. */
    void (*on_job_ended)(void *context, const struct gmd_job *job);
    /* If not NULL, called just before an ended process is forgotten. It must change nothing. */
    void (*on_forget)(void *context, const struct gmd_proc *proc);
    void *context;
    bool is_replay; /* Sources come one after another, and not as things happen. */
};

/* Who asks. Arguments, stacks, kernel names and captures are for the owner and the privileged. */
struct gmd_viewer {
    uint32_t uid;
    bool privileged;
};

struct gmd_error {
    char message[512]; /* For a person: the cause, and what to do. Safe to print. */
};

struct gmd_model_options gmd_model_daemon_options(void);
/* For captures: nothing is forgotten, and the history is long. */
struct gmd_model_options gmd_model_file_options(void);

int gmd_model_new(struct gmd_model **out, const struct gmd_model_options *options);
void gmd_model_free(struct gmd_model *model);

/*
 * Applies an event, which stays the caller's. Returns 0, or -EBADMSG, -EDQUOT or -ENOMEM with
 * error filled in; the process concerned is then marked incomplete, and no other is touched.
 *
 * A Node event starts a new source: the process keys after it are that source's own, so several
 * captures can be fed one after another. The first source's keys are the keys in answers.
 */
int gmd_model_apply(struct gmd_model *model, const Gmd__Event *event, struct gmd_error *error);

/* The current source ended with no Trailer: marks what it may have lost. */
void gmd_model_source_cut(struct gmd_model *model);

/* Call about once a second: the window in which a job's records are merged counts the calls. */
void gmd_model_expire(struct gmd_model *model, uint64_t now_ns);

/*
 * Appends the JSON answer (docs/json.md). now_ns 0 means the time of each source's last event.
 * Returns 0, or -ESRCH (no such process), -ENOTUNIQ (several), -EACCES, -EINVAL, -ENODATA or
 * -ENOMEM with error filled in. query->window_ns is not read; see gmd_model_mark_kernels.
 */
int gmd_model_answer(struct gmd_model *model, const Gmd__Query *query,
                     const struct gmd_viewer *viewer, uint64_t now_ns, struct gmd_buffer *out,
                     struct gmd_error *error);

/*
 * Finds the one process that a query about a single process means. Returns 0, -ESRCH or -ENOTUNIQ.
 * It may be another user's: gmd_model_selects says whether the viewer may see its private parts.
 */
int gmd_model_resolve(const struct gmd_model *model, const Gmd__Selector *selector,
                      const struct gmd_viewer *viewer, uint32_t *out_key, struct gmd_error *error);

/* True if the selector matches the process, and the viewer may see its private parts. */
bool gmd_model_selects(const struct gmd_model *model, const Gmd__Selector *selector,
                       const struct gmd_viewer *viewer, uint32_t key);

/* True if the query sums every process that its selector matches, and so resolves none. */
static inline bool gmd_query_sums_processes(const Gmd__Query *query)
{
    return query->topic == GMD__TOPIC__TOPIC_TIMELINE &&
           (query->together || query->by == GMD__GROUPING__GROUPING_PROCESS);
}

/* True if the breakdown lags behind the last Reading, so that a Sync is worth sending. */
bool gmd_model_wants_sample(const struct gmd_model *model, uint32_t key);
/* True if NVML has a figure for the running process that its breakdown does not match. */
bool gmd_model_is_unmatched(const struct gmd_model *model, uint32_t key);

/* While a process is late in answering a Sync, its kernel totals are not called complete. */
void gmd_model_set_late(struct gmd_model *model, uint32_t key, bool is_late);

/* True while cuda-checkpoint has the process off its GPUs. It then has nothing new to tell. */
bool gmd_model_is_suspended(const struct gmd_model *model, uint32_t key);

/* True if a window would have to start CUPTI in the process. */
bool gmd_model_lacks_cupti(const struct gmd_model *model, uint32_t key);
/* True if it lacks CUPTI, and has not said that it cannot be started. */
bool gmd_model_awaits_cupti(const struct gmd_model *model, uint32_t key);
/* Why CUPTI could not start in it, or NULL. Borrowed until the next event. */
const char *gmd_model_cupti_problem(const struct gmd_model *model, uint32_t key);
/* Returns 0, or -ENODATA with the cause if a window could learn nothing of the process. */
int gmd_model_check_window(const struct gmd_model *model, uint32_t key, struct gmd_error *error);
/*
 * True while records are on, but a GPU that a Selector's gpu matches may be running work from
 * before that, which leaves none: no record has come from it, and it is not known to be idle.
 */
bool gmd_model_may_run_older_work(const struct gmd_model *model, uint32_t key, const char *gpu,
                                  uint64_t now_ns);

/* A process's kernel totals at one moment, to answer for the time since. */
struct gmd_kernel_mark;
int gmd_model_mark_kernels(const struct gmd_model *model, uint32_t key,
                           struct gmd_kernel_mark **out);
/* Narrows the answer to the GPUs that a Selector's gpu matches. */
void gmd_kernel_mark_select_gpu(struct gmd_kernel_mark *mark, const char *gpu);
/* Adds the split by region or label that a Query asks for. */
void gmd_kernel_mark_group(struct gmd_kernel_mark *mark, Gmd__Grouping by, uint32_t depth);
/* Adds the counters of each launch, as Query.per_launch does. */
void gmd_kernel_mark_list_launches(struct gmd_kernel_mark *mark, bool per_launch);
/* Keeps the answer to records that end between these times, whenever they come. Call it once. */
void gmd_model_bound_window(struct gmd_model *model, struct gmd_kernel_mark *mark,
                            uint64_t start_ns, uint64_t end_ns);
/* True if records from within the bounds may yet come. After true, the answer is incomplete. */
bool gmd_kernel_mark_awaits_records(struct gmd_kernel_mark *mark, uint64_t now_ns);
int gmd_model_answer_kernels_since(const struct gmd_model *model,
                                   const struct gmd_kernel_mark *mark, struct gmd_buffer *out,
                                   struct gmd_error *error);
void gmd_kernel_mark_free(struct gmd_kernel_mark *mark);

/* Returns 0 to go on, or a negative errno to stop with. */
typedef int gmd_event_fn(void *context, const Gmd__Event *event);

/*
 * Emits events, each small enough for a frame, that give another model this process as it is now,
 * with its out-of-memory reports. Live events may follow them. The size does not grow with run
 * time.
 */
int gmd_model_dump_process(const struct gmd_model *model, uint32_t key, uint64_t now_ns,
                           gmd_event_fn *emit, void *context);

/* For an Event's n_job_processes. */
uint64_t gmd_model_job_size(const struct gmd_model *model, uint32_t key);

/* Walks the keys of all processes, ended ones too: start with 0; returns 0 after the last. */
uint32_t gmd_model_next_key(const struct gmd_model *model, uint32_t key);

/* The memory that counts against max_total_bytes. */
uint64_t gmd_model_used_bytes(const struct gmd_model *model);

#endif
