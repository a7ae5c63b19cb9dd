/* One process of an export: what its ids stand for, and those of its records that are selected. */
#ifndef GMD_CLI_EXPORT_PROCESS_H
#define GMD_CLI_EXPORT_PROCESS_H

#include "cli/base/options.h"
#include "cli/export/store.h"

/* An export of records under way. */
struct gmd_export {
    const struct gmd_options *options;
    bool has_all_spaces; /* Else only options->space. */
    struct gmd_model *model;
    struct gmd_record_store *store;
    struct gmd_walk_process *processes; /* The selected ones; at least one. */
    size_t n_processes;
    uint64_t start_unix_ns; /* When tracing of the first of them began. */
    struct gmd_progress progress;
    FILE *file;
    struct gmd_error *error;
};

/* A memory record, with the sums of the records up to it. */
struct gmd_memory_row {
    struct gmd_memory_record record;
    uint64_t account_bytes; /* Of the site's GPU and space. */
    uint64_t total_bytes;   /* Of all that is selected. */
};

/* All but memory may be NULL. Memory comes in order of time; the others as they arrived. */
struct gmd_record_visitor {
    void (*memory)(void *context, const struct gmd_memory_row *row);
    void (*work)(void *context, const struct gmd_work_record *record);
    void (*span)(void *context, const struct gmd_span_record *record);
    void (*metric)(void *context, const struct gmd_metric_record *record); /* Of every GPU. */
    void *context;
};

bool gmd_export_covers(const struct gmd_export *export, const struct gmd_proc *proc, uint32_t site);

/* Nanoseconds after the export's start, which is before any memory record. */
static inline int64_t gmd_export_elapsed_ns(const struct gmd_export *export,
                                            const struct gmd_walk_process *process,
                                            uint64_t time_ns)
{
    return (int64_t)(time_ns - process->start_ns + process->start_unix_ns - export->start_unix_ns);
}

/* Returns 0, or a negative errno with export->error filled in. Stops early if the file fails. */
int gmd_export_visit(struct gmd_export *export, const struct gmd_walk_process *process,
                     const struct gmd_record_visitor *visitor);

#endif
