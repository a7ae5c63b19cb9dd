/*
 * Judges whether a process's memory keeps growing, however the process ends, and says what it could
 * not see. Nothing here writes JSON. It runs on the one thread that feeds the model.
 */
#ifndef GMD_MODEL_GROWTH_GROWTH_H
#define GMD_MODEL_GROWTH_GROWTH_H

#include "model/growth/sites.h"
#include "model/state/oom.h"

struct gmd_unseen_cache {
    const char *library; /* Static. */
    uint64_t bytes;
};

struct gmd_growth {
    /* The question. Zero the rest. */
    const struct gmd_proc *proc; /* Borrowed. */
    Gmd__Space space;
    uint64_t since_ns; /* How much of the process's start to leave out. */
    uint64_t now_ns;
    const struct gmd_oom *oom; /* Not NULL: judge the time before this failure. Borrowed. */
    bool names_tensors;        /* Tensors that grow take the place of their cache's segments. */

    /* The answer, over the GPUs that were judged. */
    struct gmd_growing_sites sites;
    struct gmd_growth_rate rate;
    GMD_TABLE(struct gmd_unseen_cache) unseen; /* Caches whose contents are not known. */
    bool hides_tensors;         /* The cache with the role GMD_SITE_TENSOR_CACHE is one of them. */
    bool unseen_grew;           /* One grew until a normal exit, and may have been empty by then. */
    const char *unknown_reason; /* Not NULL: why else growth may have been missed. */
    char *recent_reason;        /* What unknown_reason points to, if that names a line. */
    bool has_forecast;          /* The process runs, and would fill a GPU or its limit */
    uint64_t until_oom_ns;      /* in this time. */

    uint8_t *roles; /* As gmd_sites_find_growing takes them. */
};

/* Adds one GPU to the answer, or with NULL a space that is on none. Returns 0 or -ENOMEM. */
int gmd_growth_judge(struct gmd_growth *growth, const struct gmd_process_gpu *proc_gpu);
void gmd_growth_deinit(struct gmd_growth *growth);

/* The growth of the device memory of an ended process. Returns 0 or -ENOMEM. */
int gmd_growth_at_end(const struct gmd_proc *proc, struct gmd_growth_rate *out);

#endif
