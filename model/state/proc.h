/* All that the model knows of one process. It owns everything here unless that says otherwise. */
#ifndef GMD_MODEL_STATE_PROC_H
#define GMD_MODEL_STATE_PROC_H

#include "model/feed.h"
#include "model/state/allocator_state.h"
#include "model/state/definitions.h"
#include "model/state/proc_parts.h"

struct gmd_counters;
struct gmd_record_window;

struct gmd_proc {
    struct gmd_model *model;   /* Borrowed. */
    struct gmd_source *source; /* Borrowed. */
    uint32_t key;
    uint32_t source_key;
    Gmd__ProcessState state; /* The times and counts that a checkpoint carries whole. */

    struct gmd_proc_charge charge;
    struct gmd_proc_identity identity;
    struct gmd_proc_hello hello;
    struct gmd_proc_status status;
    struct gmd_proc_member member;
    struct gmd_proc_ledger ledger;
    struct gmd_proc_gaps gaps;
    struct gmd_proc_meters meters;
    struct gmd_proc_spans spans;
    struct gmd_proc_ooms ooms;

    GMD_TABLE(struct gmd_process_gpu *) gpus; /* Owner: state/registry.c. */
    struct gmd_proc_definitions defined;      /* Owner: ingest/definitions.c. */
    struct gmd_map symbols;        /* Of struct gmd_proc_symbol *. Owner: ingest/symbols.c. */
    struct gmd_counters *counters; /* NULL unless they were asked for. Owner: ingest/counters.c. */
    struct gmd_record_window *windows; /* A list of borrowed ones. Owner: state/window.c. */
    struct gmd_allocator_state allocators[GMD_N_ALLOCATORS]; /* By id. Owner: allocators/. */
};

struct gmd_process_gpu *gmd_proc_find_gpu(const struct gmd_proc *proc, const char *uuid);

/* Walks the spaces: pinned and host memory, then each GPU's. Returns NULL after the last. */
struct gmd_space_account *gmd_proc_space(const struct gmd_proc *proc, size_t index);

/* gpu is a defined id, and is not read for a space that is on no GPU. */
struct gmd_space_account *gmd_proc_find_space(const struct gmd_proc *proc, uint32_t gpu,
                                              Gmd__Space space);

/* True for a footprint and an allocator's spaces, which show device memory once more. */
bool gmd_space_is_view(const struct gmd_proc *proc, const struct gmd_space_account *space);

/* The space's part of n_changes, which the change logs of the process share. */
size_t gmd_space_log_share(const struct gmd_proc *proc, const struct gmd_space_account *space,
                           size_t n_changes);

const struct gmd_proc_symbol *gmd_proc_symbol(const struct gmd_proc *proc, uint32_t module,
                                              uint64_t address);

static inline bool gmd_proc_has_ended(const struct gmd_proc *proc)
{
    return proc->state.end_ns != 0;
}

static inline bool gmd_proc_is_suspended(const struct gmd_proc *proc)
{
    return proc->state.is_suspended && !gmd_proc_has_ended(proc);
}

/* False for an injector that does not say which hooks it uses: that one always has CUPTI. */
static inline bool gmd_proc_lacks_cupti(const struct gmd_proc *proc)
{
    return proc->state.hooks == GMD__HOOKS__HOOKS_DIRECT && !proc->state.has_cupti;
}

/* False too for a process that has reconnected, and has yet to send its first snapshot. */
static inline bool gmd_proc_has_ledger(const struct gmd_proc *proc)
{
    return proc->hello.traced && !(proc->state.awaits_snapshot && !proc->state.last_record_ns);
}

/* These two take an id that is defined, or 0, for which they give NULL. */
static inline struct gmd_process_gpu *gmd_proc_gpu(const struct gmd_proc *proc, uint32_t id)
{
    return id ? proc->defined.gpus.items[id - 1] : NULL;
}

static inline const char *gmd_proc_text(const struct gmd_proc *proc, uint32_t id)
{
    return id ? proc->defined.texts.items[id - 1] : NULL;
}

static inline const char *gmd_work_name(const struct gmd_proc *proc,
                                        const struct gmd_proc_work *work)
{
    return work->name ? gmd_proc_text(proc, work->name) : "(unknown)";
}

/* What is on the GPU now. The ledger of a suspended process stands for what will come back. */
static inline uint64_t gmd_process_gpu_bytes(const struct gmd_proc *proc,
                                             const struct gmd_process_gpu *proc_gpu,
                                             Gmd__Space space)
{
    return gmd_proc_is_suspended(proc) ? 0 : proc_gpu->spaces[space].account.bytes;
}

static inline uint64_t gmd_process_gpu_allocated_bytes(const struct gmd_proc *proc,
                                                       const struct gmd_process_gpu *proc_gpu)
{
    return gmd_process_gpu_bytes(proc, proc_gpu, GMD__SPACE__SPACE_DEVICE);
}

/* True if NVML lists the process on this GPU, or it has a context or memory there. */
static inline bool gmd_process_gpu_is_present(const struct gmd_proc *proc,
                                              const struct gmd_process_gpu *proc_gpu)
{
    return !gmd_proc_is_suspended(proc) && (proc_gpu->state.listed || proc_gpu->n_contexts > 0 ||
                                            gmd_process_gpu_allocated_bytes(proc, proc_gpu) > 0);
}

static inline uint64_t gmd_symbol_key(uint32_t module, uint64_t address)
{
    return gmd_hash(&address, sizeof(address), module);
}

#endif
