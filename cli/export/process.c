#include "cli/export/process.h"

#include <stdlib.h>

#include "common/common.h"
#include "proto/kind.h"
#include "proto/proto.h"

struct site {
    uint64_t *account_bytes; /* NULL if the site is not selected. */
    bool is_sampled;
    bool is_small_tensors;
};

struct visit {
    const struct gmd_walk_process *process;
    const struct gmd_record_visitor *visitor;
    uint64_t account_bytes[GMD_GPUS_MAX + 1][GMD_N_SPACES];
    uint64_t total_bytes;
    struct site *sites; /* By id. */
    bool *selects_work; /* By id. */
    /* The last row waits for its label, and the rows of one sample wait for the rest of it. */
    struct gmd_memory_row *rows;
    size_t n_rows, rows_capacity;
};

bool gmd_export_covers(const struct gmd_export *export, const struct gmd_proc *proc, uint32_t site)
{
    struct gmd_walk_site defined = gmd_walk_site(proc, site);

    return defined.space != GMD__SPACE__SPACE_FOOTPRINT &&
           (export->has_all_spaces || defined.space == export->options->space) &&
           (!defined.gpu || gmd_walk_gpu_matches(proc, defined.gpu, export->options->selector.gpu));
}

static void put_rows(struct visit *visit)
{
    for (size_t i = 0; i < visit->n_rows; i++) {
        visit->rows[i].total_bytes = visit->total_bytes;
        visit->visitor->memory(visit->visitor->context, &visit->rows[i]);
    }
    visit->n_rows = 0;
}

static bool is_label_of(const struct gmd_memory_record *record,
                        const struct gmd_memory_record *last)
{
    return record->op == GMD_MEMORY_RELABEL && last->op == GMD_MEMORY_ALLOCATE &&
           last->site == record->from_site && last->address == record->address &&
           last->bytes == record->bytes;
}

static void join_previous(struct visit *visit, const uint64_t *account_bytes)
{
    for (size_t i = visit->n_rows; i-- > 0;)
        if (visit->sites[visit->rows[i].record.site].account_bytes == account_bytes) {
            visit->rows[i].record.continues = true;
            return;
        }
}

static void add_row(struct visit *visit, const struct gmd_memory_record *record)
{
    struct site site = visit->sites[record->site];
    uint64_t time_ns = GMD_MAX(record->time_ns, visit->process->start_ns);
    if (!site.account_bytes)
        return;

    if (visit->n_rows > 0) {
        struct gmd_memory_record *last = &visit->rows[visit->n_rows - 1].record;
        if (is_label_of(record, last)) {
            last->site = record->site;
            return;
        }
        if (site.is_small_tensors && last->site == record->site && last->time_ns == time_ns) {
            last->bytes += record->bytes;
            last->continues = record->continues;
            visit->total_bytes += (uint64_t)record->bytes;
            visit->rows[visit->n_rows - 1].account_bytes = *site.account_bytes +=
                (uint64_t)record->bytes;
            return;
        }
        if (!site.is_sampled || record->op == GMD_MEMORY_CHANGE || time_ns != last->time_ns)
            put_rows(visit);
    }
    if (record->joins_previous)
        join_previous(visit, site.account_bytes);
    if (record->op != GMD_MEMORY_RELABEL) {
        *site.account_bytes += (uint64_t)record->bytes;
        visit->total_bytes += (uint64_t)record->bytes;
    }

    if (visit->n_rows == visit->rows_capacity &&
        gmd_array_reserve(&visit->rows, &visit->rows_capacity, visit->n_rows + 1,
                          sizeof(*visit->rows)) < 0)
        gmd_must(NULL);
    struct gmd_memory_row *row = &visit->rows[visit->n_rows++];
    *row = (struct gmd_memory_row){.record = *record, .account_bytes = *site.account_bytes};
    row->record.time_ns = time_ns;
}

static void on_record(void *context, const struct gmd_walk_record *record)
{
    struct visit *visit = context;
    const struct gmd_record_visitor *visitor = visit->visitor;

    if (record->type == GMD_RECORD_MEMORY || record->type == GMD_RECORD_SAVED_MEMORY)
        add_row(visit, &record->memory);
    else if (record->type == GMD_RECORD_WORK && visitor->work &&
             visit->selects_work[record->work.work])
        visitor->work(visitor->context, &record->work);
    else if (record->type == GMD_RECORD_SPAN && visitor->span)
        visitor->span(visitor->context, &record->span);
    else if (record->type == GMD_RECORD_METRIC && visitor->metric)
        visitor->metric(visitor->context, &record->metric);
}

int gmd_export_visit(struct gmd_export *export, const struct gmd_walk_process *process,
                     const struct gmd_record_visitor *visitor)
{
    const struct gmd_proc *proc = process->proc;
    struct visit visit = {
        .process = process,
        .visitor = visitor,
        .sites = gmd_must(calloc(process->n_sites + 1, sizeof(*visit.sites))),
        .selects_work = gmd_must(calloc(process->n_works + 1, sizeof(*visit.selects_work))),
    };

    for (uint32_t id = 1; id <= process->n_sites; id++) {
        struct gmd_walk_site site = gmd_walk_site(proc, id);
        if (gmd_export_covers(export, proc, id))
            visit.sites[id] = (struct site){&visit.account_bytes[site.gpu][site.space],
                                            site.is_sampled, site.is_small_tensors};
    }
    for (uint32_t id = 1; id <= process->n_works; id++)
        visit.selects_work[id] =
            gmd_walk_gpu_matches(proc, gmd_walk_work(proc, id).gpu, export->options->selector.gpu);

    int r = gmd_record_store_read(export->store, process->key, on_record, &visit, export->file,
                                  &export->progress, export->error);
    put_rows(&visit);
    free(visit.rows);
    free(visit.sites);
    free(visit.selects_work);
    return r;
}
