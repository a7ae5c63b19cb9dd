/* One row for each event of each process. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "cli/export/counter_totals.h"
#include "cli/export/formats.h"
#include "cli/export/names.h"
#include "cli/export/replay.h"
#include "common/units.h"
#include "model/counters.h"
#include "model/oom.h"
#include "model/regions.h"
#include "model/select.h"

#define HEADER                                                                                     \
    "seconds,host,pid,rank,event,bytes,total_bytes,address,duration_ns,stream,thread,gpu,space,"   \
    "kind,region,label,name,library"
#define COUNTER_HEADER ",launch,n_measured,metric,value,unit"

struct sheet {
    struct gmd_export *export;
    const struct gmd_proc *proc;
    char *process;                               /* The cells from host to rank. */
    struct gmd_name_cache sites, works, regions; /* The cells from gpu to library. */
    const char *row_end;                         /* Of a row that has no counters. */
    uint64_t n_launches;                         /* Measured ones that were replayed. */
};

/* Takes the text over. A spreadsheet would run a cell that starts like a formula, even in quotes.
 */
static char *cell(char *text)
{
    if (!*text)
        return text;

    char *quoted = gmd_must(malloc(2 * strlen(text) + 4));
    char *end = stpcpy(quoted, strspn(text + strspn(text, " "), "=+-@") > 0 ? "\"'" : "\"");
    for (const char *at = text; *at; at++) {
        if (*at == '"')
            *end++ = '"';
        *end++ = *at;
    }
    stpcpy(end, "\"");
    free(text);
    return quoted;
}

struct description {
    uint32_t gpu, region, label;
    const char *space, *kind;
    char *name, *library; /* Taken over; NULL for none. */
};

static char *describe(const struct gmd_proc *proc, struct description what)
{
    char *cells[] = {
        gmd_name_gpu(proc, what.gpu),
        cell(gmd_name_region(proc, what.region)),
        cell(gmd_name_label(proc, what.label)),
        cell(what.name ? what.name : gmd_printable("")),
        cell(what.library ? what.library : gmd_printable("")),
    };
    if (cells[0][strspn(cells[0], "0123456789")])
        cells[0] = cell(cells[0]);
    char *text = gmd_sprintf("%s,%s,%s,%s,%s,%s,%s", cells[0], what.space ? what.space : "",
                             what.kind ? what.kind : "", cells[1], cells[2], cells[3], cells[4]);
    for (size_t i = 0; i < sizeof(cells) / sizeof(*cells); i++)
        free(cells[i]);
    return text;
}

static const char *site_cells(struct sheet *sheet, uint32_t id)
{
    const struct gmd_proc *proc = sheet->proc;
    const struct gmd_proc_site *site = &proc->sites.items[id - 1];

    if (!sheet->sites.texts[id])
        sheet->sites.texts[id] =
            describe(proc, (struct description){.gpu = site->gpu,
                                                .region = site->region,
                                                .label = site->label,
                                                .space = gmd_name_space(gmd_kind_space(site->kind)),
                                                .kind = gmd_kind_name(site->kind),
                                                .name = gmd_name_stack(proc, site->stack),
                                                .library = gmd_name_library(proc, site->stack)});
    return sheet->sites.texts[id];
}

static void begin_row(const struct sheet *sheet, uint64_t time_ns, const char *event)
{
    FILE *file = sheet->export->file;

    if (time_ns)
        gmd_put_decimal(file, gmd_export_elapsed_ns(sheet->export, sheet->proc, time_ns), 9);
    fputs_unlocked(sheet->process, file);
    fputs_unlocked(event, file);
    putc_unlocked(',', file);
}

static void put_number(const struct sheet *sheet, bool is_known, int64_t value)
{
    if (is_known)
        gmd_put_decimal(sheet->export->file, value, 0);
    putc_unlocked(',', sheet->export->file);
}

static void end_row(const struct sheet *sheet, const char *cells)
{
    fputs_unlocked(cells, sheet->export->file);
    fputs_unlocked(sheet->row_end, sheet->export->file);
}

static void put_memory(struct sheet *sheet, const struct gmd_memory_step *step, uint32_t site,
                       int64_t bytes)
{
    static const char *const events[] = {
        [GMD_STEP_ALLOCATE] = "allocate", [GMD_STEP_FREE] = "free",
        [GMD_STEP_RECLAIM] = "reclaim",   [GMD_STEP_RELABEL] = "relabel",
        [GMD_STEP_CHANGE] = "change",
    };
    FILE *file = sheet->export->file;

    begin_row(sheet, step->time_ns, events[step->type]);
    put_number(sheet, true, bytes);
    put_number(sheet, !step->continues, (int64_t)step->account_bytes);
    if (step->address)
        fprintf(file, "0x%" PRIx64, step->address);
    fputs_unlocked(",,,,", file);
    end_row(sheet, site_cells(sheet, site));
}

static void on_memory(void *context, const struct gmd_memory_step *step)
{
    if (step->type == GMD_STEP_RELABEL)
        put_memory(context, step, step->from_site, -step->bytes);
    put_memory(context, step, step->site, step->bytes);
}

static const char *work_cells(struct sheet *sheet, uint32_t id)
{
    const struct gmd_proc_work *work = &sheet->proc->works.items[id - 1];
    char **cells = &sheet->works.texts[id];

    if (!*cells)
        *cells =
            describe(sheet->proc, (struct description){.gpu = work->gpu,
                                                       .region = work->region,
                                                       .label = work->label,
                                                       .name = gmd_name_work(sheet->proc, id)});
    return *cells;
}

static void on_work(void *context, const struct gmd_work_step *step)
{
    struct sheet *sheet = context;
    const struct gmd_proc_work *work = &sheet->proc->works.items[step->work - 1];

    begin_row(sheet, step->start_ns, gmd_name_work_type(work->type));
    put_number(sheet, work->type != GMD__WORK_TYPE__WORK_TYPE_KERNEL, (int64_t)step->bytes);
    fputs_unlocked(",,", sheet->export->file);
    put_number(sheet, step->duration_ns > 0, (int64_t)step->duration_ns);
    put_number(sheet, true, step->stream);
    put_number(sheet, false, 0);
    end_row(sheet, work_cells(sheet, step->work));
}

static void put_span(struct sheet *sheet, const char *event, const struct gmd_span *span)
{
    char **cells = &sheet->regions.texts[span->region];

    if (!*cells)
        *cells = describe(sheet->proc, (struct description){.region = span->region});
    begin_row(sheet, span->start_ns, event);
    fputs_unlocked(",,,", sheet->export->file);
    put_number(sheet, true, (int64_t)span->duration_ns);
    put_number(sheet, false, 0);
    put_number(sheet, span->thread != 0, span->thread);
    end_row(sheet, *cells);
}

static void on_span(void *context, const struct gmd_span *span)
{
    put_span(context, "region", span);
}

static void put_marks(struct sheet *sheet)
{
    const struct gmd_proc *proc = sheet->proc;

    for (size_t i = 0; i < proc->n_gaps; i++)
        put_span(sheet, "gap",
                 &(struct gmd_span){.start_ns = proc->gaps_ns[i][0],
                                    .duration_ns = proc->gaps_ns[i][1] - proc->gaps_ns[i][0]});
    for (size_t i = 0; i < proc->n_ooms; i++) {
        const Gmd__OomState *oom = &proc->ooms[i]->state;
        if (!gmd_export_covers(sheet->export, proc, oom->site))
            continue;
        begin_row(sheet, oom->last_ns, "oom");
        put_number(sheet, oom->requested_bytes > 0, (int64_t)oom->requested_bytes);
        fputs_unlocked(",,,,,", sheet->export->file);
        end_row(sheet, site_cells(sheet, oom->site));
    }
}

/* Ends a row from the cell for the metric on. */
static void put_metric(const struct sheet *sheet, const struct gmd_proc_metric *metric,
                       double value)
{
    char *unit = cell(gmd_printable(metric->unit));
    fprintf(sheet->export->file, "%s,%s,%s\n", metric->name, gmd_format_real(value).text, unit);
    free(unit);
}

static void on_counters(void *context, const Gmd__CounterBatch *batch)
{
    struct sheet *sheet = context;
    const struct gmd_proc *proc = sheet->proc;

    sheet->n_launches += batch->n_work;
    for (size_t i = 0; i < batch->n_amount; i++) {
        size_t row = i / proc->counters->metrics.n;
        const struct gmd_proc_metric *metric =
            &proc->counters->metrics.items[i % proc->counters->metrics.n];
        struct gmd_metric_value value = {batch->amount[i], batch->weight[i]};
        if (!gmd_holding_matches(sheet->export->options->selector.gpu,
                                 gmd_proc_gpu(proc, proc->works.items[batch->work[row] - 1].gpu)))
            continue;
        begin_row(sheet, batch->time_ns[row], "launch_metric");
        fprintf(sheet->export->file, ",,,,,,%s,%" PRIu64 ",1,", work_cells(sheet, batch->work[row]),
                batch->launch[row]);
        put_metric(sheet, metric, gmd_metric_value_get(value, metric->rollup));
    }
}

static void on_counter_total(void *context, const struct gmd_counter_total *total)
{
    const struct sheet *sheet = context;
    char *name = cell(gmd_printable(total->kernel));

    begin_row(sheet, 0, "kernel_metric");
    fprintf(sheet->export->file, ",,,,,,,,,,,%s,,,%" PRId64 ",", name, total->n_measured);
    put_metric(sheet, &sheet->proc->counters->metrics.items[total->metric], total->value);
    free(name);
}

static int put_counter_totals(struct sheet *sheet)
{
    struct gmd_export *export = sheet->export;
    uint64_t n_summed = sheet->proc->counters->n_summed;
    Gmd__Selector selector = export->options->selector;

    if (GMD_GIVEN(export->options, PER_LAUNCH) && sheet->n_launches < n_summed)
        gmd_say("warning: %" PRIu64 " earlier launches of PID %u are only in the totals",
                n_summed - sheet->n_launches, sheet->proc->pid);
    selector.key = sheet->proc->key;
    return gmd_counter_totals_walk(export->spool.model, &selector, on_counter_total, sheet,
                                   export->error);
}

static char *process_cells(const struct gmd_proc *proc)
{
    char *host = cell(gmd_printable(proc->source->host));
    char pid[16] = "";
    char rank[16] = "";

    if (proc->pid)
        snprintf(pid, sizeof(pid), "%u", proc->pid);
    if (proc->has_rank)
        snprintf(rank, sizeof(rank), "%u", proc->rank);
    char *text = gmd_sprintf(",%s,%s,%s,", host, pid, rank);
    free(host);
    return text;
}

int gmd_export_csv(struct gmd_export *export)
{
    bool has_counters = false;
    int r = 0;

    for (size_t i = 0; i < export->reels.n; i++)
        has_counters |= export->reels.items[i]->proc->counters != NULL;
    fputs(has_counters ? HEADER COUNTER_HEADER "\n" : HEADER "\n", export->file);
    for (size_t i = 0; r == 0 && i < export->reels.n; i++) {
        const struct gmd_proc *proc = export->reels.items[i]->proc;
        struct sheet sheet = {.export = export,
                              .proc = proc,
                              .process = process_cells(proc),
                              .row_end = has_counters ? ",,,,,\n" : "\n"};

        gmd_name_cache_init(&sheet.sites, proc->sites.n);
        gmd_name_cache_init(&sheet.works, proc->works.n);
        gmd_name_cache_init(&sheet.regions, proc->regions.n);
        r = gmd_replay(
            export, export->reels.items[i],
            &(struct gmd_listener){on_memory, on_work, on_span, &sheet,
                                   GMD_GIVEN(export->options, PER_LAUNCH) ? on_counters : NULL});
        put_marks(&sheet);
        if (r == 0 && proc->counters)
            r = put_counter_totals(&sheet);
        gmd_name_cache_deinit(&sheet.sites);
        gmd_name_cache_deinit(&sheet.works);
        gmd_name_cache_deinit(&sheet.regions);
        free(sheet.process);
    }
    return r;
}
