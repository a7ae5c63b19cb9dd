/* One traced driver call, as its handlers see it. They run on the job's thread with no lock held.
 */
#ifndef GMD_CALL_H
#define GMD_CALL_H

#include "injector/cupti/library.h"
#include "injector/ledger/allocations.h"
#include "injector/ledger/contexts.h"
#include "injector/oom.h"

/* What a call has been given or denied under a memory limit; see admit.h. */
struct gmd_admission {
    bool is_open; /* The rest means something. */
    uint32_t gpu;
    uint64_t bytes; /* Set aside for it. */
    bool grows_pool;
    CUmemoryPool hit_pool; /* Not NULL if the bytes are of this pool's cache, */
    int64_t pool_bytes;    /* when it held this much. */
    void *result_field;    /* Not NULL if it was refused: what was cleared, */
    void *result_pointer;  /* and what was there. */
};

struct gmd_call {
    const void *params; /* CUPTI's struct of the call's arguments. */
    CUcontext context;  /* The current one, or NULL. */
    CUresult result;    /* At the exit only. */
    unsigned variant;   /* From the call's row, for a handler that serves several. */
    struct gmd_admission admission;
    struct gmd_oom_cause cause; /* Of an out-of-memory error. */

    /* What the entry handler leaves for the exit handler. */
    union {
        struct {
            uint64_t key;
            bool was_known;
            struct gmd_allocation allocation;
        } free;
        struct gmd_vmm_block *releasing;
        uint32_t destroyed_pool;
        struct {
            uint32_t gpu;
            uint64_t begun_ns;
            int64_t other_bytes; /* Held by contexts and unexplained before; -1 if unknown. */
            struct gmd_overlap *counted_in; /* NULL if the call only retains. */
            uint32_t n_begun_if_alone;
            uint32_t n_made;
            CUcontext made[2]; /* A green context may bring the primary one with it. */
        } creation;
    };
};

typedef void gmd_handler_fn(struct gmd_call *call);

/* Who an allocation made under a context belongs to. */
struct gmd_owner {
    uint32_t gpu;
    uint32_t context;
};

struct gmd_owner gmd_call_owner(CUcontext context);

/* True if the call got its memory, or failed for lack of it. */
static inline bool gmd_call_asked_for_memory(const struct gmd_call *call)
{
    return call->result == CUDA_SUCCESS || call->result == CUDA_ERROR_OUT_OF_MEMORY;
}

/* Enters memory that the current context owns under key, or reports the failure to get it. */
void gmd_call_allocate(const struct gmd_call *call, enum gmd_table table, Gmd__Kind kind,
                       uint64_t key, uint64_t bytes);

/* The site of memory at a location that the program names. gpu is 0 for the host. */
struct gmd_site gmd_call_locate(const CUmemLocation *location, Gmd__Kind kind_on_device);

#endif
