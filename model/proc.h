/* All that the model knows of one process. It owns everything here unless that says otherwise. */
#ifndef GMD_MODEL_PROC_H
#define GMD_MODEL_PROC_H

#include "common/clock.h"
#include "common/tally.h"
#include "model/history.h"
#include "model/jobs/placement.h"
#include "model/node.h"
#include "proto/kind.h"
#include "proto/launch_columns.h"
#include "proto/limits.h"

#define GMD_GAPS_MAX 32U
#define GMD_OOMS_MAX 16U
#define GMD_SYMBOL_MAX_LINES 64U /* With texts of GMD_TEXT_MAX_BYTES, one symbol fits a frame. */
/* The injector's GPUs, and those on which NVML lists the process. */
#define GMD_HOLDINGS_MAX ((size_t)2 * GMD_GPUS_MAX)
#define GMD_CONTEXTS_MAX 1024U

/* In the order of GpuSample's fields. */
enum gmd_part {
    GMD_PART_ALLOCATIONS,
    GMD_PART_ARRAYS,
    GMD_PART_VMM,
    GMD_PART_POOL_USED,
    GMD_PART_ROUNDING,
    GMD_PART_POOL_CACHED,
    GMD_PART_GRAPH,
    GMD_PART_LOCAL_MEMORY,
    GMD_PART_MODULES,
    GMD_PART_CONTEXT,
    GMD_N_PARTS
};

struct gmd_parts {
    int64_t bytes[GMD_N_PARTS]; /* Any may be GMD_UNKNOWN. */
};

/* One space of one GPU or of the host: an account with its past. */
struct gmd_book {
    struct gmd_account account;
    uint64_t kind_bytes[GMD_N_KINDS];
    struct gmd_history history;
    size_t n_sites;
    uint32_t job_slot;  /* Of device memory, in its job; else 0. */
    uint64_t job_bytes; /* What the job has been told that it holds. */
};

/* The process on one GPU. State that a checkpoint carries whole is kept in its message. */
struct gmd_holding {
    char uuid[GMD_UUID_BYTES]; /* Empty if another tool's file does not say. */
    char *name;                /* NULL until the injector defines the GPU. */
    uint32_t ordinal;
    const struct gmd_node_gpu *gpu; /* Borrowed; NULL until NVML shows it. */
    Gmd__HoldingState state;
    struct gmd_book books[GMD_N_SPACES]; /* By space. Those on no GPU stay empty. */
    Gmd__TorchGpu torch;                 /* Its gpu is 0 until PyTorch has reported. */
    struct gmd_recent recent_allocated;
    /* Which of the process's n_kernel_starts has had a record here, and how long that one took. */
    uint64_t recorded_start;
    uint64_t first_record_wait_ns;
    uint64_t last_record_ns;
    uint64_t recorded_from_ns; /* When the work of that first record began. */
    uint64_t recorded_to_ns;   /* The latest end of any record. */
    struct gmd_parts sampled;
    struct gmd_parts paired;
    Gmd__Context *contexts;
    size_t n_contexts;
    size_t contexts_capacity;
};

struct gmd_proc_module {
    char *path;
    uint8_t *build_id;
    size_t build_id_bytes;
};

/* The columns of Stack. */
struct gmd_call {
    uint64_t address;
    uint32_t module;
    uint32_t function;
    uint32_t file;
    uint32_t line;
};

struct gmd_proc_stack {
    struct gmd_call *calls;
    uint32_t n_calls;
    bool truncated;
};

struct gmd_proc_site {
    struct gmd_tally tally;
    struct gmd_amount exit_reclaimed; /* The part of tally.reclaimed that followed the Goodbye. */
    struct gmd_book *book;            /* Borrowed. */
    uint32_t stack;
    uint16_t gpu; /* 0 for pinned and host memory. */
    uint16_t kind;
    uint16_t region;
    uint16_t label;
    uint32_t meters[2]; /* The first of each chain; see meters.h. */
};

struct gmd_proc_region {
    char *name;
    uint32_t parent; /* A lower id, or 0. */
    uint32_t depth;  /* 1 with no parent. */
};

struct gmd_proc_work {
    Gmd__WorkTotals totals;            /* Of CUPTI's records. */
    struct gmd_launch_totals launches; /* May count the same launches, so never added to those. */
    int64_t graph_kernels;             /* GMD_UNKNOWN for what is no graph, too. */
    bool is_graph;
    Gmd__WorkType type;
    uint32_t gpu;
    uint32_t name;
    uint32_t local_bytes_per_thread;
    uint32_t region;
    uint32_t label;
};

struct gmd_source_line {
    const char *function; /* Empty if unknown, as is file. */
    const char *file;
    uint32_t line;
};

/* One block of memory, with its texts after the lines. */
struct gmd_proc_symbol {
    uint64_t address;
    uint32_t module;
    uint32_t n_lines;
    struct gmd_source_line lines[];
};

/* The definition with id N is items[N - 1]. */
#define GMD_TABLE(type)                                                                            \
    struct {                                                                                       \
        type *items; /* NOLINT(bugprone-macro-parentheses) */                                      \
        size_t n;                                                                                  \
        size_t capacity;                                                                           \
    }

/* Makes a copy of a message of plain numbers independent of the event that it came in. */
#define GMD_DETACH(message)                                                                        \
    ((message).base = (ProtobufCMessage){.descriptor = (message).base.descriptor})

/* What a process has drawn on its user's share of the model's memory. */
struct gmd_receipt {
    uint64_t payer;
    uint64_t bytes;
};

/* The newest Torch report, less its GPUs. Texts are NULL when absent. */
struct gmd_proc_torch {
    Gmd__TorchState state;
    uint64_t time_ns;
    uint64_t lines_ns;
    char *reason;
    char *version;
    char *lines_reason;
};

struct gmd_counters;
struct gmd_meter;
struct gmd_oom;

/* Texts are NULL when absent. */
struct gmd_proc {
    struct gmd_model *model;   /* Borrowed. */
    struct gmd_source *source; /* Borrowed. */
    struct gmd_receipt receipt;
    uint32_t key;
    uint32_t source_key;
    Gmd__ProcessState state;

    uint32_t pid;
    bool has_uid;
    uint32_t uid;
    char *command;
    uint32_t parent_pid;
    char *parent_command;
    struct gmd_placement place;

    struct gmd_job *job; /* Borrowed. NULL until a Hello, or until NVML lists the process. */
    bool runs_in_job;    /* It counts in job->n_running. */
    uint64_t goodbye_heard_ns;
    struct gmd_history queue; /* Changes that wait to be merged, with the job's slot for a site. */

    bool has_hello;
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

    struct gmd_kernel_mark *windows; /* Borrowed: a list of the marks that have bounds. */
    GMD_TABLE(struct gmd_holding *) holdings;
    GMD_TABLE(struct gmd_holding *) gpus; /* Borrowed from holdings. */
    GMD_TABLE(char *) texts;
    GMD_TABLE(struct gmd_proc_module) modules;
    GMD_TABLE(struct gmd_proc_stack) stacks;
    GMD_TABLE(struct gmd_proc_site) sites;
    GMD_TABLE(struct gmd_proc_work) works;
    GMD_TABLE(struct gmd_proc_region) regions;
    GMD_TABLE(char *) labels;
    struct gmd_map symbols; /* Of struct gmd_proc_symbol *. */

    GMD_TABLE(struct gmd_meter) meters;
    struct gmd_map meter_ids;                /* Of uint32_t. */
    GMD_TABLE(struct gmd_span_record) spans; /* The newest, in the order that they closed. */
    uint64_t n_spans_dropped;
    struct gmd_counters *counters; /* NULL unless they were asked for. */

    struct gmd_proc_torch torch;

    struct gmd_book pinned;
    struct gmd_book host;
    size_t n_histories; /* Books that have one. */
    uint64_t gaps_ns[GMD_GAPS_MAX][2];
    size_t n_gaps;

    struct gmd_oom *ooms[GMD_OOMS_MAX];
    size_t n_ooms;
    bool may_recover; /* Some out-of-memory report waits for a later allocation. */
};

void gmd_proc_free(struct gmd_proc *proc);

/* Frees the definitions and the history. Identity, holdings and out-of-memory reports stay. */
void gmd_proc_strip(struct gmd_proc *proc);

/* Replaces a name or a reason. Empty text makes it NULL. Returns 0 or -ENOMEM. */
int gmd_proc_set_label(char **label, const char *text);

struct gmd_holding *gmd_proc_find_holding(const struct gmd_proc *proc, const char *uuid);
/* Finds or adds. Returns 0, -EBADMSG or -ENOMEM. */
int gmd_proc_hold(struct gmd_proc *proc, const char *uuid, struct gmd_holding **out,
                  struct gmd_error *error);

/* Walks the books: pinned and host memory first, then each holding's. Returns NULL after the last.
 */
struct gmd_book *gmd_proc_book(const struct gmd_proc *proc, size_t index);

/* gpu is a defined id, and is not read for a space that is on no GPU. */
struct gmd_book *gmd_proc_find_book(const struct gmd_proc *proc, uint32_t gpu, Gmd__Space space);

const struct gmd_proc_symbol *gmd_proc_symbol(const struct gmd_proc *proc, uint32_t module,
                                              uint64_t address);

/* Why the figures are not exact, or NULL if they are. */
const char *gmd_proc_incomplete_reason(const struct gmd_proc *proc);
/* Of the counted launches if the process counts them, else of CUPTI's records. */
const char *gmd_proc_kernels_incomplete_reason(const struct gmd_proc *proc);
/* Why reports may not be reaching the model, or NULL. */
const char *gmd_proc_silence_reason(const struct gmd_proc *proc);
/* As that, or why the newest kernel records may be held up. */
const char *gmd_proc_kernel_silence_reason(const struct gmd_proc *proc);
bool gmd_proc_timeline_is_complete(const struct gmd_proc *proc);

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

/* False too for a process that came with a past and has yet to send its first snapshot. */
static inline bool gmd_proc_has_ledger(const struct gmd_proc *proc)
{
    return proc->traced && !(proc->state.awaits_snapshot && !proc->state.last_record_ns);
}

/* These two take an id that is defined, or 0, for which they give NULL. */
/* The next window after *cursor that leaves out a record which ended then gives its base totals. */
Gmd__WorkTotals *gmd_windows_next_outside(struct gmd_kernel_mark **cursor, size_t work_index,
                                          uint64_t end_ns);
/* Before the process is freed. */
void gmd_proc_drop_windows(struct gmd_proc *proc);

static inline struct gmd_holding *gmd_proc_gpu(const struct gmd_proc *proc, uint32_t id)
{
    return id ? proc->gpus.items[id - 1] : NULL;
}

static inline const char *gmd_proc_text(const struct gmd_proc *proc, uint32_t id)
{
    return id ? proc->texts.items[id - 1] : NULL;
}

static inline const char *gmd_work_name(const struct gmd_proc *proc,
                                        const struct gmd_proc_work *work)
{
    return work->name ? gmd_proc_text(proc, work->name) : "(unknown)";
}

static inline bool gmd_id_is_defined(uint32_t id, size_t n_definitions)
{
    return id >= 1 && id <= n_definitions;
}

/* What is on the GPU now. The ledger of a suspended process stands for what will come back. */
static inline uint64_t gmd_holding_bytes(const struct gmd_proc *proc,
                                         const struct gmd_holding *holding, Gmd__Space space)
{
    return gmd_proc_is_suspended(proc) ? 0 : holding->books[space].account.bytes;
}

static inline uint64_t gmd_holding_allocated_bytes(const struct gmd_proc *proc,
                                                   const struct gmd_holding *holding)
{
    return gmd_holding_bytes(proc, holding, GMD__SPACE__SPACE_DEVICE);
}

/* True if NVML lists the process on this GPU, or it has a context or memory there. */
static inline bool gmd_holding_is_present(const struct gmd_proc *proc,
                                          const struct gmd_holding *holding)
{
    return !gmd_proc_is_suspended(proc) && (holding->state.listed || holding->n_contexts > 0 ||
                                            gmd_holding_allocated_bytes(proc, holding) > 0);
}

/* False for a GPU that the injector defined and the program never touched. */
static inline bool gmd_holding_is_used(const struct gmd_holding *holding)
{
    bool used = holding->state.used;
    for (size_t i = 0; !used && i < GMD_N_SPACES; i++)
        used = holding->books[i].account.peak_bytes > 0;
    return used;
}

/* Of a kernel. Longer than a year is a timestamp gone wrong. */
static inline bool gmd_duration_is_usable(uint64_t duration_ns)
{
    return duration_ns > 0 && duration_ns <= GMD_SECOND * 86400 * 365;
}

static inline uint64_t gmd_add_saturating(uint64_t a, uint64_t b)
{
    return a + b < a ? UINT64_MAX : a + b;
}

static inline uint64_t gmd_elapsed_ns(uint64_t from_ns, uint64_t to_ns)
{
    return to_ns > from_ns ? to_ns - from_ns : 0;
}

#endif
