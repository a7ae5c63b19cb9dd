/*
 * Applies events to the state, with one function for each kind, on the one thread that feeds the
 * model. They return 0, -EBADMSG with error filled in, -EDQUOT or -ENOMEM, and leave the process
 * valid whatever they return.
 */
#ifndef GMD_MODEL_INGEST_INGEST_H
#define GMD_MODEL_INGEST_INGEST_H

#include "model/state/state.h"

/* lifecycle.c */
int gmd_apply_identity(struct gmd_proc *proc, const Gmd__Identity *identity);
int gmd_apply_hello(struct gmd_proc *proc, const Gmd__Hello *hello, uint64_t time_ns,
                    struct gmd_error *error);
void gmd_apply_end(struct gmd_proc *proc, bool by_exec, uint64_t time_ns);

/* status.c */
int gmd_apply_status(struct gmd_proc *proc, const Gmd__Status *status, uint64_t time_ns,
                     struct gmd_error *error);
int gmd_apply_disconnect(struct gmd_proc *proc, const Gmd__Disconnect *disconnect);
void gmd_apply_connect(struct gmd_proc *proc);
/* Marks the process incomplete until its next Snapshot. */
void gmd_apply_refusal(struct gmd_proc *proc, const struct gmd_error *error);
void gmd_clear_refusal(struct gmd_proc *proc);
int gmd_restore_status(struct gmd_proc *proc, const Gmd__ProcessCheckpoint *saved);

/* definitions.c, symbols.c */
int gmd_apply_definition(struct gmd_proc *proc, const Gmd__Definition *definition,
                         struct gmd_error *error);
int gmd_apply_symbols(struct gmd_proc *proc, const Gmd__Symbols *symbols, struct gmd_error *error);

/* ledger.c */
int gmd_apply_memory(struct gmd_proc *proc, const Gmd__MemoryBatch *batch, struct gmd_error *error);
/* Makes room for n_changes more in the space's change log, by growing it or else by thinning it. */
int gmd_space_make_room(struct gmd_proc *proc, struct gmd_space_account *space, size_t n_changes);

/* snapshot.c */
int gmd_apply_snapshot(struct gmd_proc *proc, const Gmd__Snapshot *snapshot,
                       struct gmd_error *error);
/* The checkpoint must have whole gaps, and no more than GMD_GAPS_MAX. */
void gmd_restore_gaps(struct gmd_proc *proc, const Gmd__ProcessCheckpoint *saved);

/* Only replaces the totals, with no logged change and no gap. */
int gmd_apply_totals(struct gmd_proc *proc, const Gmd__Snapshot *snapshot, struct gmd_error *error);

/* activity.c */
int gmd_apply_activity(struct gmd_proc *proc, const Gmd__ActivityBatch *batch, uint64_t time_ns,
                       struct gmd_error *error);

/* launches.c */
int gmd_apply_launches(struct gmd_proc *proc, const Gmd__LaunchTotals *batch, uint64_t time_ns,
                       struct gmd_error *error);

/* spans.c */
void gmd_keep_newest_spans(struct gmd_proc *proc, size_t n_kept);
int gmd_apply_spans(struct gmd_proc *proc, const Gmd__SpanBatch *batch, struct gmd_error *error);

/* samples.c */
int gmd_apply_sample(struct gmd_proc *proc, const Gmd__Sample *sample, struct gmd_error *error);
int gmd_apply_contexts(struct gmd_proc *proc, struct gmd_process_gpu *proc_gpu,
                       Gmd__Context *const *contexts, size_t n_contexts, struct gmd_error *error);
int gmd_parts_from_sample(struct gmd_parts *out, const Gmd__GpuSample *sample,
                          struct gmd_error *error);

/* readings.c */
int gmd_apply_reading(struct gmd_model *model, const Gmd__Reading *reading,
                      struct gmd_error *error);

/* ooms.c */
int gmd_apply_oom(struct gmd_proc *proc, const Gmd__Oom *report, struct gmd_error *error);

/* restore.c */
int gmd_apply_checkpoint(struct gmd_proc *proc, const Gmd__Checkpoint *checkpoint,
                         struct gmd_error *error);

/* eviction.c */
/*
 * Forgets the process that ended first, apart from spared, among the user's, or among all if user
 * is 0. Returns false if there is none.
 */
bool gmd_model_forget_oldest(struct gmd_model *model, const struct gmd_proc *spared, uint64_t user);
/* The process has ended. */
void gmd_model_forget(struct gmd_model *model, const struct gmd_proc *proc);

/* counters.c */
int gmd_define_metric(struct gmd_proc *proc, const Gmd__Definition *definition,
                      struct gmd_error *error);
int gmd_apply_counters(struct gmd_proc *proc, const Gmd__CounterBatch *batch,
                       struct gmd_error *error);
int gmd_apply_counter_status(struct gmd_proc *proc, const Gmd__CounterStatus *status);
int gmd_restore_counters(struct gmd_proc *proc, const Gmd__CounterCheckpoint *saved,
                         struct gmd_error *error);

/* devices.c */
/* Takes a Reading into the GPUs of the source. Processes are not touched. */
int gmd_source_read(struct gmd_source *source, const Gmd__Reading *reading,
                    struct gmd_error *error);
int gmd_source_restore(struct gmd_source *source, const Gmd__NodeCheckpoint *checkpoint,
                       struct gmd_error *error);

#endif
