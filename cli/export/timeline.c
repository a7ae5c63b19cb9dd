/* Two columns, seconds and bytes, with a row for each change. Several processes are added up. */
#include <stdlib.h>

#include "cli/export/export.h"
#include "cli/export/names.h"
#include "cli/export/process.h"
#include "common/common.h"

struct change {
    int64_t elapsed_ns;
    int64_t bytes;
    size_t order;
};

struct rows {
    struct gmd_export *export;
    const struct gmd_walk_process *process; /* That is being read, */
    uint64_t process_bytes;                 /* and what it holds. */
    int64_t bytes;                          /* In the last row. */
    /* With several processes, the changes wait to be put in order of time. */
    struct change *changes;
    size_t n_changes, changes_capacity;
};

static void put_row(struct rows *rows, int64_t elapsed_ns, int64_t change_bytes)
{
    rows->bytes += change_bytes;
    gmd_put_decimal(rows->export->file, elapsed_ns, 9);
    putc_unlocked(' ', rows->export->file);
    gmd_put_decimal(rows->export->file, rows->bytes, 0);
    putc_unlocked('\n', rows->export->file);
}

static void set_bytes(struct rows *rows, uint64_t time_ns, uint64_t bytes)
{
    struct change change = {gmd_export_elapsed_ns(rows->export, rows->process, time_ns),
                            (int64_t)(bytes - rows->process_bytes), rows->n_changes};

    rows->process_bytes = bytes;
    if (rows->export->n_processes == 1) {
        put_row(rows, change.elapsed_ns, change.bytes);
        return;
    }
    if (gmd_array_reserve(&rows->changes, &rows->changes_capacity, rows->n_changes + 1,
                          sizeof(change)) < 0)
        gmd_must(NULL);
    rows->changes[rows->n_changes++] = change;
}

static void on_memory(void *context, const struct gmd_memory_row *row)
{
    if (!row->record.continues && row->record.op != GMD_MEMORY_RELABEL)
        set_bytes(context, row->record.time_ns, row->total_bytes);
}

static int by_time(const void *left, const void *right)
{
    const struct change *a = left;
    const struct change *b = right;

    if (a->elapsed_ns != b->elapsed_ns)
        return a->elapsed_ns < b->elapsed_ns ? -1 : 1;
    return (a->order > b->order) - (a->order < b->order);
}

static void put_gaps(const struct gmd_export *export, const struct gmd_walk_process *process)
{
    for (size_t i = 0; i < process->n_gaps; i++) {
        struct gmd_span_record gap = gmd_walk_gap(process->proc, i);
        int64_t start_ns = gmd_export_elapsed_ns(export, process, gap.start_ns);
        fputs("# gap from ", export->file);
        gmd_put_decimal(export->file, start_ns, 9);
        fputs(" to ", export->file);
        gmd_put_decimal(export->file, start_ns + (int64_t)gap.duration_ns, 9);
        fputc('\n', export->file);
    }
}

int gmd_export_timeline(struct gmd_export *export)
{
    const struct gmd_walk_process *last = export->processes + export->n_processes;
    struct rows rows = {.export = export};
    bool is_thinned = false;
    int64_t end_ns = 0;
    int r = 0;

    for (const struct gmd_walk_process *process = export->processes; process < last; process++) {
        is_thinned |= gmd_record_store_omits(export->store, process->key, GMD_OMITS_MEMORY);
        end_ns = GMD_MAX(end_ns, gmd_export_elapsed_ns(export, process, process->end_ns));
    }
    fputs("# seconds bytes\n", export->file);
    if (is_thinned)
        fputs("# thinned: only the highest and the last moment of each slice of time\n",
              export->file);
    for (const struct gmd_walk_process *process = export->processes; process < last; process++)
        put_gaps(export, process);

    put_row(&rows, 0, 0);
    for (rows.process = export->processes; r == 0 && rows.process < last; rows.process++) {
        rows.process_bytes = 0;
        r = gmd_export_visit(export, rows.process,
                             &(struct gmd_record_visitor){.memory = on_memory, .context = &rows});
        /* What a process leaves behind goes with it, which matters while others go on. */
        if (rows.process_bytes > 0 &&
            gmd_export_elapsed_ns(export, rows.process, rows.process->end_ns) < end_ns)
            set_bytes(&rows, rows.process->end_ns, 0);
    }
    if (rows.n_changes > 1)
        qsort(rows.changes, rows.n_changes, sizeof(*rows.changes), by_time);
    for (size_t i = 0; i < rows.n_changes; i++)
        put_row(&rows, rows.changes[i].elapsed_ns, rows.changes[i].bytes);
    put_row(&rows, end_ns, 0);
    free(rows.changes);
    return r;
}
