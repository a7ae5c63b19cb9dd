/* Asking the model. On the thread that feeds it. */
#ifndef GMD_MODEL_ASK_H
#define GMD_MODEL_ASK_H

#include <stdbool.h>

#include "common/buffer.h"
#include "common/error.h"
#include "proto/wire.pb-c.h"

struct gmd_model;

/* Who asks. Arguments, stacks, kernel names and captures are for the owner and the privileged. */
struct gmd_viewer {
    uint32_t uid;
    bool privileged;
};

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

#endif
