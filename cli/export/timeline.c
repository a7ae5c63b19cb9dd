/* Two columns, seconds and bytes, with a row for each change. */
#include "cli/export/export.h"
#include "cli/export/names.h"
#include "cli/export/process.h"

struct rows {
    struct gmd_export *export;
    const struct gmd_walk_process *process;
    uint64_t bytes;
};

static void put_time(const struct rows *rows, uint64_t time_ns)
{
    gmd_put_decimal(rows->export->file, gmd_export_elapsed_ns(rows->export, rows->process, time_ns),
                    9);
}

static void put_row(const struct rows *rows, uint64_t time_ns)
{
    put_time(rows, time_ns);
    putc_unlocked(' ', rows->export->file);
    gmd_put_decimal(rows->export->file, (int64_t)rows->bytes, 0);
    putc_unlocked('\n', rows->export->file);
}

static void on_memory(void *context, const struct gmd_memory_row *row)
{
    struct rows *rows = context;
    const struct gmd_memory_record *record = &row->record;

    if (record->continues || record->op == GMD_MEMORY_RELABEL)
        return;
    rows->bytes = row->total_bytes;
    put_row(rows, record->time_ns);
}

int gmd_export_timeline(struct gmd_export *export)
{
    const struct gmd_walk_process *process = export->processes;
    struct rows rows = {.export = export, .process = process};

    fputs("# seconds bytes\n", export->file);
    if (gmd_record_store_omits(export->store, process->key, GMD_OMITS_MEMORY))
        fputs("# thinned: only the highest and the last moment of each slice of time\n",
              export->file);
    for (size_t i = 0; i < process->n_gaps; i++) {
        struct gmd_span_record gap = gmd_walk_gap(process->proc, i);
        fputs("# gap from ", export->file);
        put_time(&rows, gap.start_ns);
        fputs(" to ", export->file);
        put_time(&rows, gap.start_ns + gap.duration_ns);
        fputc('\n', export->file);
    }

    put_row(&rows, process->start_ns);
    int r = gmd_export_visit(export, process,
                             &(struct gmd_record_visitor){.memory = on_memory, .context = &rows});
    put_row(&rows, process->end_ns);
    return r;
}
