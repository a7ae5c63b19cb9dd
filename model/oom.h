/* Failed allocations, each with what was held at that moment. */
#ifndef GMD_MODEL_OOM_H
#define GMD_MODEL_OOM_H

#include "common/clock.h"
#include "model/proc.h"

/* A program that still uses the GPU this long after a failure has made do with less. */
#define GMD_OOM_SURVIVED_NS (60 * GMD_SECOND)

struct gmd_site_amount {
    uint32_t site;
    struct gmd_amount amount;
};

/* The failures at one site. The details are those of the last that had any. */
struct gmd_oom {
    Gmd__OomState state;
    const struct gmd_holding *holding; /* Borrowed; NULL for host memory. */
    bool has_parts;
    struct gmd_parts parts;
    Gmd__OomHolder *holders; /* Largest first. Owns each command that is not empty. */
    size_t n_holders;
    struct gmd_site_amount *held; /* Any tensors come last. */
    size_t n_held;
    Gmd__TorchOom torch; /* Its held is NULL, or torch_held once PyTorch has given its account. */
    Gmd__TorchGpu torch_held;
    uint64_t charged_bytes;
    /* Once the process is forgotten: the JSON members that needed its stacks. */
    bool frozen;
    struct gmd_buffer frozen_json;
};

/* Makes a report on a defined site, with zeroed lists. Returns 0, -EDQUOT or -ENOMEM. */
int gmd_oom_new(struct gmd_oom **out, struct gmd_proc *proc, uint32_t site, size_t n_holders,
                size_t n_held);
void gmd_oom_free(struct gmd_oom *oom);

/* Sets a new holder's command. If memory runs out, the holder stays nameless. */
void gmd_oom_name_holder(Gmd__OomHolder *holder, const char *command);

/* Takes the report over, folding into it the earlier one for its site. */
void gmd_proc_add_oom(struct gmd_proc *proc, struct gmd_oom *oom);

/* An allocation succeeded, which may show that the program got over a failure. */
void gmd_proc_note_success(struct gmd_proc *proc, uint32_t site, uint64_t bytes, uint64_t time_ns);

/* Lets the reports outlive the process's definitions. */
void gmd_proc_freeze_ooms(struct gmd_proc *proc);

#endif
