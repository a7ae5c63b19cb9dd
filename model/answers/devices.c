/* devices: one row for each GPU, however many captures show it. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "common/common.h"
#include "model/answers/answers.h"
#include "model/answers/gpu_errors.h"
#include "model/answers/select.h"
#include "model/state/completeness.h"

struct totals {
    int64_t total_bytes;
    int64_t used_bytes;
    int64_t free_bytes;
    int64_t peak_bytes;
    uint64_t peak_unix_ns;
    int64_t allocated_bytes;
    bool incomplete;
    uint64_t n_processes;
    uint64_t n_untraced;
};

struct row {
    const char *uuid;
    const char *name;
    const struct gmd_source *source;
    const struct gmd_node_gpu *gpu; /* NULL if only an injector has named it. */
    struct totals totals;
};

struct table {
    const struct gmd_question *question;
    GMD_TABLE(struct row) rows;
    struct gmd_map numbers; /* A row's index plus 1, by the hash of its UUID. */
    struct gmd_map counted; /* The holders in sum.n_processes that the model has no process for. */
    struct totals sum;
};

static const struct totals no_totals = {.total_bytes = GMD_NO_FIGURE,
                                        .used_bytes = GMD_NO_FIGURE,
                                        .free_bytes = GMD_NO_FIGURE,
                                        .peak_bytes = GMD_NO_FIGURE};

/* Returns NULL if memory ran out. */
static struct row *find_or_add_row(struct table *table, const char *uuid,
                                   const struct gmd_source *source)
{
    uint32_t *number = gmd_map_put(&table->numbers, gmd_hash(uuid, strlen(uuid), 0));
    if (!number || gmd_array_reserve(&table->rows.items, &table->rows.capacity, table->rows.n + 1,
                                     sizeof(struct row)) < 0)
        return NULL;
    if (*number == 0) {
        table->rows.items[table->rows.n++] =
            (struct row){.uuid = uuid, .source = source, .totals = no_totals};
        *number = (uint32_t)table->rows.n;
    }
    return &table->rows.items[*number - 1];
}

static int add_gpu(struct table *table, const struct gmd_source *source,
                   const struct gmd_node_gpu *gpu)
{
    if (gpu->is_gone || !gmd_gpu_matches(table->question->selector->gpu, gpu->uuid, gpu))
        return 0;
    struct row *row = find_or_add_row(table, gpu->uuid, source);
    if (!row)
        return -ENOMEM;

    row->totals.incomplete |= source->cut;
    if (gpu->peak.bytes > row->totals.peak_bytes) {
        row->totals.peak_bytes = gpu->peak.bytes;
        row->totals.peak_unix_ns = gmd_source_unix_ns(source, gpu->peak.time_ns);
    }
    if (!row->gpu || gmd_source_reading_unix_ns(source) > gmd_source_reading_unix_ns(row->source)) {
        row->source = source;
        row->gpu = gpu;
        row->name = *gpu->name ? gpu->name : NULL;
        row->totals.total_bytes = gpu->total_bytes;
        row->totals.used_bytes = gpu->used_bytes;
        row->totals.free_bytes = gpu->free_bytes;
    }
    return 0;
}

static void count_process(struct totals *totals, bool traced)
{
    totals->n_processes++;
    totals->n_untraced += !traced;
}

static int add_process(struct table *table, const struct gmd_proc *proc)
{
    bool incomplete = proc->hello.traced && gmd_proc_incomplete_reason(proc);
    bool present = false;

    for (size_t i = 0; i < proc->gpus.n; i++) {
        const struct gmd_process_gpu *proc_gpu = proc->gpus.items[i];
        if (!*proc_gpu->uuid ||
            !gmd_process_gpu_matches(table->question->selector->gpu, proc_gpu) ||
            (proc_gpu->device ? proc_gpu->device->is_gone : !gmd_process_gpu_is_used(proc_gpu)))
            continue;
        struct row *row = find_or_add_row(table, proc_gpu->uuid, proc->source);
        if (!row)
            return -ENOMEM;
        if (!row->name)
            row->name = proc_gpu->name;
        if (gmd_proc_has_ended(proc))
            continue;

        int64_t bytes = (int64_t)gmd_process_gpu_allocated_bytes(proc, proc_gpu);
        row->totals.allocated_bytes = gmd_add_figures(row->totals.allocated_bytes, bytes);
        row->totals.incomplete |= incomplete;
        if (gmd_process_gpu_is_present(proc, proc_gpu)) {
            count_process(&row->totals, proc->hello.traced);
            present = true;
        }
    }
    if (present)
        count_process(&table->sum, proc->hello.traced);
    table->sum.incomplete |= incomplete && !gmd_proc_has_ended(proc);
    return 0;
}

/* Each rank's capture lists the other ranks on its GPU, which may have captures of their own. */
static bool is_in_model(const struct gmd_model *model, const struct row *row,
                        const struct gmd_listing *holder)
{
    if (gmd_model_find_in(model, row->source, holder->process))
        return true;
    for (size_t i = 0; !model->source->is_first && i < model->procs.n; i++) {
        const struct gmd_proc *proc = model->procs.items[i];
        if (proc->identity.pid == holder->pid && gmd_proc_find_gpu(proc, row->uuid))
            return true;
    }
    return false;
}

static int add_other_holders(struct table *table, struct row *row)
{
    for (size_t i = 0; row->gpu && i < row->gpu->n_holders; i++) {
        const struct gmd_listing *holder = &row->gpu->holders[i];
        if (is_in_model(table->question->model, row, holder))
            continue;

        const char *host = row->source->host;
        bool *counted = gmd_map_put(&table->counted, gmd_hash(host, strlen(host), holder->pid));
        if (!counted)
            return -ENOMEM;
        /* What a traced process outside the capture has allocated is missing from the sum. */
        bool traced = *holder->command ? holder->traced : holder->process != 0;
        row->totals.incomplete |= traced;
        count_process(&row->totals, traced);
        if (!*counted)
            count_process(&table->sum, traced);
        *counted = true;
    }
    return 0;
}

static bool repeats_memory(const struct table *table, size_t index)
{
    const struct gmd_node_gpu *gpu = table->rows.items[index].gpu;

    for (size_t i = 0; gpu && gpu->mig.parent_uuid[0] && i < index; i++)
        if (table->rows.items[i].gpu && gmd_gpus_share_memory(gpu, table->rows.items[i].gpu))
            return true;
    return false;
}

static void sum_rows(struct table *table)
{
    const struct gmd_source *source = table->question->model->source;
    struct totals *sum = &table->sum;

    sum->incomplete |= source && source->cut;
    if (table->rows.n > 0)
        sum->total_bytes = sum->used_bytes = sum->free_bytes = 0;
    for (size_t i = 0; i < table->rows.n; i++) {
        struct totals *totals = &table->rows.items[i].totals;
        /* Allocated bytes are self-reported. More than the card has means that some are wrong. */
        totals->incomplete |=
            totals->allocated_bytes < 0 ||
            (totals->total_bytes >= 0 && totals->allocated_bytes > totals->total_bytes);
        sum->incomplete |= totals->incomplete;
        sum->allocated_bytes = gmd_add_figures(sum->allocated_bytes, totals->allocated_bytes);
        /* A GPU that only a job has named must not blank out NVML's figures for the others. */
        if (!table->rows.items[i].gpu && table->rows.items[0].gpu) {
            sum->incomplete |= totals->allocated_bytes > 0;
            continue;
        }
        if (repeats_memory(table, i))
            continue;
        sum->total_bytes = gmd_add_figures(sum->total_bytes, totals->total_bytes);
        sum->used_bytes = gmd_add_figures(sum->used_bytes, totals->used_bytes);
        sum->free_bytes = gmd_add_figures(sum->free_bytes, totals->free_bytes);
    }

    if (table->rows.n == 1) {
        sum->peak_bytes = table->rows.items[0].totals.peak_bytes;
        sum->peak_unix_ns = table->rows.items[0].totals.peak_unix_ns;
    } else if (source && source->is_first && !*table->question->selector->gpu) {
        sum->peak_bytes = source->peak.bytes;
        sum->peak_unix_ns = gmd_source_unix_ns(source, source->peak.time_ns);
    }
}

static int by_host_and_index(const void *left, const void *right)
{
    const struct row *a = left;
    const struct row *b = right;
    int order = !a->gpu - !b->gpu;

    if (order == 0)
        order = strcmp(a->source->host, b->source->host);
    if (order == 0 && a->gpu && b->gpu)
        order = (a->gpu->index > b->gpu->index) - (a->gpu->index < b->gpu->index);
    if (order == 0 && a->gpu && b->gpu)
        order = (a->gpu->mig.index > b->gpu->mig.index) - (a->gpu->mig.index < b->gpu->mig.index);
    return order ? order : strcmp(a->uuid, b->uuid);
}

static int fill_table(struct table *table)
{
    const struct gmd_model *model = table->question->model;
    int r = 0;

    for (const struct gmd_source *source = model->source; source; source = source->next)
        for (size_t i = 0; r == 0 && i < source->n_gpus; i++)
            r = add_gpu(table, source, source->gpus[i]);
    for (size_t i = 0; r == 0 && i < model->procs.n; i++)
        r = add_process(table, model->procs.items[i]);
    for (size_t i = 0; r == 0 && i < table->rows.n; i++)
        r = add_other_holders(table, &table->rows.items[i]);
    if (table->rows.n > 1)
        qsort(table->rows.items, table->rows.n, sizeof(struct row), by_host_and_index);
    sum_rows(table);
    return r;
}

static void write_totals(struct gmd_writer *writer, const struct totals *totals)
{
    gmd_writer_figure(writer, "total_bytes", totals->total_bytes);
    gmd_writer_figure(writer, "used_bytes", totals->used_bytes);
    gmd_writer_figure(writer, "free_bytes", totals->free_bytes);
    gmd_writer_figure(writer, "peak_used_bytes", totals->peak_bytes);
    if (totals->peak_bytes >= 0)
        gmd_writer_seconds(writer, "peak_time", totals->peak_unix_ns);
    else
        gmd_writer_null(writer, "peak_time");
    gmd_writer_figure(writer, "allocated_bytes", totals->allocated_bytes);
    gmd_writer_bool(writer, "complete", !totals->incomplete);
    gmd_writer_uint(writer, "n_processes", totals->n_processes);
    gmd_writer_uint(writer, "n_untraced", totals->n_untraced);
    gmd_writer_close(writer, '}');
}

static void write_table(const struct table *table, struct gmd_writer *writer)
{
    gmd_writer_open(writer, "devices", '[');
    for (size_t i = 0; i < table->rows.n; i++) {
        const struct row *row = &table->rows.items[i];

        gmd_writer_open(writer, NULL, '{');
        gmd_writer_text(writer, "uuid", row->uuid);
        gmd_writer_figure(writer, "index", row->gpu ? row->gpu->index : GMD_NO_FIGURE);
        gmd_write_mig(writer, row->gpu);
        gmd_writer_text(writer, "name", row->name);
        gmd_writer_text(writer, "host", *row->source->host ? row->source->host : NULL);
        gmd_writer_figure(writer, "utilization_percent",
                          row->gpu ? row->gpu->utilization_percent : GMD_NO_FIGURE);
        write_totals(writer, &row->totals);
    }
    gmd_writer_close(writer, ']');
    gmd_writer_open(writer, "totals", '{');
    write_totals(writer, &table->sum);

    const struct gmd_source *failed = table->question->model->source;
    while (failed && !*failed->nvml_error)
        failed = failed->next;
    gmd_writer_open(writer, "gpu_errors", '[');
    const struct gmd_gpu_error *worst = gmd_list_gpu_errors(table->question, writer);
    gmd_writer_close(writer, ']');
    gmd_writer_text(writer, "nvml_error",
                    failed  ? failed->nvml_error
                    : worst ? worst->message
                            : NULL);
}

int gmd_answer_devices(const struct gmd_question *question)
{
    struct table table = {.question = question,
                          .numbers = GMD_MAP_INIT(uint32_t),
                          .counted = GMD_MAP_INIT(bool),
                          .sum = no_totals};

    int r = fill_table(&table);
    if (r == 0 && table.rows.n == 0 && *question->selector->gpu &&
        !gmd_list_gpu_errors(question, NULL))
        r = GMD_FAIL(question->error, -ESRCH, "no GPU matches `%.100s`; see `gpumemctl devices`",
                     question->selector->gpu);
    if (r == 0)
        write_table(&table, question->writer);
    free(table.rows.items);
    gmd_map_deinit(&table.numbers);
    gmd_map_deinit(&table.counted);
    return r;
}
