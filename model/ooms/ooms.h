/*
 * Explains a failed allocation, for any framework or none: what led up to it, its cause, and what
 * would help. Nothing here writes JSON. It runs on the one thread that feeds the model.
 */
#ifndef GMD_MODEL_OOMS_OOMS_H
#define GMD_MODEL_OOMS_OOMS_H

#include "model/allocators/allocators.h"
#include "model/stacks/groups.h"

#define GMD_OOM_ADVICE_MAX 2U

enum gmd_verdict {
    GMD_VERDICT_NONE,
    GMD_VERDICT_TENSORS,
    GMD_VERDICT_FRAGMENTATION,
    GMD_VERDICT_GRAPH_POOLS,
    GMD_VERDICT_OUTSIDE,
    GMD_VERDICT_NEIGHBOUR,
};

/* Who held what the process could have had, and which of them is to blame. */
struct gmd_oom_diagnosis {
    enum gmd_verdict verdict;
    struct gmd_allocator_failure failure; /* With no allocator, the driver's request and figures. */
    /* Each may be GMD_NO_FIGURE. */
    int64_t missing_bytes;
    int64_t outside_bytes;  /* The process's, beside its allocator's segments. */
    int64_t overhead_bytes; /* The part of that which no job can do without. */
    int64_t neighbour_bytes;
    bool is_growth; /* What is blamed had been growing, by more than any other cause held. */
};

struct gmd_oom_advice {
    const char *change; /* Static; as in JSON. */
    int64_t bytes;
    bool is_at_most;  /* It frees a part of them, and how large a part is up to the user. */
    const char *role; /* Static: of most of the growth that it stops; or NULL. */
};

/*
 * Works out the roles and the growth, and gives growing the sorted groups that grew; it stays empty
 * for a forgotten process. Returns 0 or -ENOMEM; either way growing's deinit must follow.
 */
int gmd_oom_find_evidence(const struct gmd_proc *proc, const struct gmd_oom *oom, bool all_frames,
                          struct gmd_oom_evidence *out, struct gmd_site_groups *growing);

/* Call before the process's definitions are dropped. With no memory, it keeps less. */
void gmd_oom_keep(struct gmd_oom *oom, const struct gmd_proc *proc);

/* The tensors' growth, but for weights: loading a model looks like any other growth. */
int64_t gmd_oom_piled_tensor_bytes(const struct gmd_oom_evidence *evidence);

struct gmd_oom_diagnosis gmd_oom_diagnose(const struct gmd_proc *proc, const struct gmd_oom *oom,
                                          const struct gmd_oom_evidence *evidence);

/* What the process could have had; or if that is unknown, all that its allocator wanted. */
int64_t gmd_oom_whole_bytes(const struct gmd_allocator_failure *failure);

/* Returns how many changes the figures support, the best first. */
size_t gmd_oom_advise(const struct gmd_proc *proc, const struct gmd_oom *oom,
                      const struct gmd_oom_evidence *evidence,
                      const struct gmd_oom_diagnosis *diagnosis,
                      struct gmd_oom_advice out[static GMD_OOM_ADVICE_MAX]);

#endif
