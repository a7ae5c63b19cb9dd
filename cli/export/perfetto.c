/* The JSON trace format that Perfetto and chrome://tracing read. Times are in microseconds. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "cli/export/export.h"
#include "cli/export/names.h"
#include "cli/export/process.h"
#include "common/common.h"
#include "common/map.h"
#include "proto/kind.h"
#include "proto/proto.h"

/* Above any real PID or thread id. */
#define FIRST_MADE_UP_ID 5000000U
#define MAX_STREAM_ROWS 64U
#define MAX_OUTER_SPANS 65536U

struct interval {
    uint64_t start_ns, end_ns;
};

/* A row of the viewer, which the format calls a thread. Its slices must nest or keep apart. */
struct row {
    uint32_t tid;
    struct interval covered; /* For GPU work. */
    struct interval *outer;  /* For regions: those that no later one contains. */
    size_t n_outer, outer_capacity;
};

struct trace {
    struct gmd_export *export;
    const struct gmd_walk_process *process;
    uint32_t pid;
    uint32_t last_id;
    bool has_events;
    struct gmd_map pids; /* Of bool: those that are taken. */
    struct gmd_map rows;
    struct gmd_name_cache counters, works, regions; /* By site, work and region; as JSON. */
    uint32_t counted_sites[GMD_GPUS_MAX + 1]
                          [GMD_N_SPACES]; /* One of each account that has begun. */
};

/* Takes printable text over. */
static char *quote(char *text)
{
    char *quoted = gmd_must(malloc(2 * strlen(text) + 3));
    char *end = stpcpy(quoted, "\"");

    for (const char *at = text; *at; at++) {
        if (*at == '"' || *at == '\\')
            *end++ = '\\';
        *end++ = *at;
    }
    stpcpy(end, "\"");
    free(text);
    return quoted;
}

static void begin_event(struct trace *trace, char phase, uint32_t tid)
{
    fprintf(trace->export->file, "%s\n{\"ph\":\"%c\",\"pid\":%u,\"tid\":%u",
            trace->has_events ? "," : "", phase, trace->pid, tid);
    trace->has_events = true;
}

static void begin_at(struct trace *trace, char phase, uint32_t tid, uint64_t time_ns)
{
    int64_t elapsed_ns = gmd_export_elapsed_ns(trace->export, trace->process, time_ns);

    begin_event(trace, phase, tid);
    fputs_unlocked(",\"ts\":", trace->export->file);
    gmd_put_decimal(trace->export->file, elapsed_ns, 3);
}

static void begin_slice(struct trace *trace, uint32_t tid, struct interval when)
{
    begin_at(trace, 'X', tid, when.start_ns);
    fputs_unlocked(",\"dur\":", trace->export->file);
    gmd_put_decimal(trace->export->file, (int64_t)(when.end_ns - when.start_ns), 3);
}

/* Takes the name over. */
static void put_name(struct trace *trace, const char *what, uint32_t tid, char *name)
{
    name = quote(name);
    begin_event(trace, 'M', tid);
    fprintf(trace->export->file, ",\"name\":\"%s_name\",\"args\":{\"name\":%s}}", what, name);
    free(name);
}

static uint32_t add_row(struct trace *trace, char *name)
{
    put_name(trace, "thread", ++trace->last_id, name);
    return trace->last_id;
}

static struct row *find_row(struct trace *trace, uint32_t gpu, uint32_t number, uint32_t nth)
{
    return gmd_must(gmd_map_put(&trace->rows, (uint64_t)number << 32 | gpu << 16 | nth << 1 | 1));
}

static void put_counter(struct trace *trace, uint32_t id, uint64_t time_ns, uint64_t bytes)
{
    char **name = &trace->counters.texts[id];

    if (!*name) {
        struct gmd_walk_site site = gmd_walk_site(trace->process->proc, id);
        char *gpu = gmd_name_gpu(trace->process->proc, site.gpu);
        *name = quote(gmd_sprintf("%s%s%s%s memory", *gpu ? "GPU " : "", gpu, *gpu ? " " : "",
                                  gmd_name_space(site.space)));
        free(gpu);
    }
    begin_at(trace, 'C', trace->pid, time_ns);
    fprintf(trace->export->file, ",\"name\":%s,\"args\":{\"bytes\":%" PRIu64 "}}", *name, bytes);
}

static void on_memory(void *context, const struct gmd_memory_row *row)
{
    struct trace *trace = context;
    const struct gmd_memory_record *record = &row->record;
    struct gmd_walk_site site = gmd_walk_site(trace->process->proc, record->site);

    if (record->continues || record->op == GMD_MEMORY_RELABEL)
        return;
    trace->counted_sites[site.gpu][site.space] = record->site;
    put_counter(trace, record->site, record->time_ns, row->account_bytes);
}

/* The kernels of a graph can overlap on one stream, and then need further rows. */
static uint32_t row_for(struct trace *trace, uint32_t gpu, uint32_t stream, struct interval when)
{
    for (uint32_t nth = 1;; nth++) {
        struct row *row = find_row(trace, gpu, stream, nth);
        if (!row->tid) {
            char *name = gmd_name_gpu(trace->process->proc, gpu);
            row->tid =
                add_row(trace, nth == 1 ? gmd_sprintf("GPU %s stream %u", name, stream)
                                        : gmd_sprintf("GPU %s stream %u (%u)", name, stream, nth));
            row->covered = when;
            free(name);
            return row->tid;
        }
        if (when.start_ns >= row->covered.end_ns || when.end_ns <= row->covered.start_ns ||
            nth == MAX_STREAM_ROWS) {
            row->covered.start_ns = GMD_MIN(row->covered.start_ns, when.start_ns);
            row->covered.end_ns = GMD_MAX(row->covered.end_ns, when.end_ns);
            return row->tid;
        }
    }
}

static char *describe_work(const struct gmd_proc *proc, uint32_t id)
{
    struct gmd_walk_work work = gmd_walk_work(proc, id);
    char *name = quote(gmd_name_work(proc, id));
    char *region = work.region ? quote(gmd_name_region(proc, work.region)) : NULL;
    char *label = work.label ? quote(gmd_name_label(proc, work.label)) : NULL;
    char *text = gmd_sprintf(",\"cat\":\"%s\",\"name\":%s,\"args\":{%s%s%s%s%s%s",
                             gmd_name_work_type(work.type), name, region ? "\"region\":" : "",
                             region ? region : "", region ? "," : "", label ? "\"label\":" : "",
                             label ? label : "", label ? "," : "");
    free(name);
    free(region);
    free(label);
    return text;
}

static void on_work(void *context, const struct gmd_work_record *record)
{
    struct trace *trace = context;
    struct gmd_walk_work work = gmd_walk_work(trace->process->proc, record->work);
    struct interval when = {record->start_ns, record->start_ns + record->duration_ns};
    char **description = &trace->works.texts[record->work];
    FILE *file = trace->export->file;
    if (record->duration_ns == 0)
        return;

    if (!*description)
        *description = describe_work(trace->process->proc, record->work);
    begin_slice(trace, row_for(trace, work.gpu, record->stream, when), when);
    fputs_unlocked(*description, file);
    if (work.type == GMD__WORK_TYPE__WORK_TYPE_KERNEL)
        fprintf(file, "\"grid\":[%u,%u,%u],\"block\":[%u,%u,%u]}}", record->grid[0],
                record->grid[1], record->grid[2], record->block[0], record->block[1],
                record->block[2]);
    else
        fprintf(file, "\"bytes\":%" PRIu64 "}}", record->bytes);
}

/* Spans come as they close. Returns false for one that opened inside an earlier one. */
static bool nests(struct row *row, struct interval when)
{
    size_t n = row->n_outer;

    while (n > 0 && row->outer[n - 1].start_ns >= when.start_ns)
        n--;
    if ((n > 0 && row->outer[n - 1].end_ns > when.start_ns) ||
        (n < row->n_outer && row->outer[row->n_outer - 1].end_ns > when.end_ns))
        return false;

    if (n == MAX_OUTER_SPANS) {
        n /= 2;
        row->outer[n].start_ns = row->outer->start_ns;
        memmove(row->outer, row->outer + n, n * sizeof(when));
    }
    if (gmd_array_reserve(&row->outer, &row->outer_capacity, n + 1, sizeof(when)) < 0)
        gmd_must(NULL);
    row->outer[n] = when;
    row->n_outer = n + 1;
    return true;
}

static void on_span(void *context, const struct gmd_span_record *span)
{
    struct trace *trace = context;
    struct row *row = find_row(trace, 0, span->thread, 0);
    char **name = &trace->regions.texts[span->region];
    struct interval when = {span->start_ns, span->start_ns + span->duration_ns};

    if (!*name)
        *name = quote(gmd_printable(gmd_walk_region(trace->process->proc, span->region).name));
    if (!row->tid)
        row->tid = add_row(trace, span->thread ? gmd_sprintf("regions of thread %u", span->thread)
                                               : gmd_sprintf("regions"));
    if (nests(row, when)) {
        begin_slice(trace, row->tid, when);
        fprintf(trace->export->file, ",\"cat\":\"region\",\"name\":%s}", *name);
        return;
    }
    trace->last_id++;
    for (int end = 0; end < 2; end++) {
        begin_at(trace, end ? 'e' : 'b', row->tid, end ? when.end_ns : when.start_ns);
        fprintf(trace->export->file, ",\"cat\":\"region\",\"name\":%s,\"id\":%u}", *name,
                trace->last_id);
    }
}

static void put_marks(struct trace *trace)
{
    const struct gmd_walk_process *process = trace->process;
    const struct gmd_proc *proc = process->proc;
    uint32_t tid = process->n_gaps + process->n_ooms ? add_row(trace, gmd_sprintf("gpumemd")) : 0;

    if (process->thinned_ns) {
        begin_slice(trace, add_row(trace, gmd_sprintf("capture")),
                    (struct interval){process->start_ns, process->start_ns + process->thinned_ns});
        fputs(",\"cat\":\"thinned\",\"name\":\"thinned: no single kernels\"}", trace->export->file);
    }
    for (size_t i = 0; i < process->n_gaps; i++) {
        struct gmd_span_record gap = gmd_walk_gap(proc, i);
        begin_slice(trace, tid, (struct interval){gap.start_ns, gap.start_ns + gap.duration_ns});
        fputs(",\"cat\":\"gap\",\"name\":\"records were lost\"}", trace->export->file);
    }
    for (size_t i = 0; i < process->n_ooms; i++) {
        struct gmd_walk_oom oom = gmd_walk_oom(proc, i);
        if (!gmd_export_covers(trace->export, proc, oom.site))
            continue;
        char size[24] = "null";
        if (oom.requested_bytes > 0)
            snprintf(size, sizeof(size), "%" PRIu64, oom.requested_bytes);
        begin_at(trace, 'i', tid, oom.last_ns);
        fprintf(trace->export->file,
                ",\"cat\":\"oom\",\"name\":\"out of memory\",\"s\":\"t\","
                "\"args\":{\"requested_bytes\":%s,\"count\":%" PRIu64 "}}",
                size, oom.count);
    }
}

/* A viewer carries a counter's last value on to the end of the whole trace. */
static void end_counters(struct trace *trace)
{
    for (size_t gpu = 0; gpu <= GMD_GPUS_MAX; gpu++)
        for (size_t space = 0; space < GMD_N_SPACES; space++) {
            uint32_t site = trace->counted_sites[gpu][space];
            trace->counted_sites[gpu][space] = 0;
            if (site)
                put_counter(trace, site, trace->process->end_ns,
                            trace->process->has_ended
                                ? 0
                                : gmd_walk_site(trace->process->proc, site).account_bytes);
        }
}

static void begin_process(struct trace *trace, const struct gmd_walk_process *process)
{
    bool *is_taken = process->pid ? gmd_must(gmd_map_put(&trace->pids, process->pid)) : NULL;
    char rank[32] = "";

    trace->process = process;
    trace->pid = is_taken && !*is_taken ? process->pid : ++trace->last_id;
    if (is_taken)
        *is_taken = true;
    if (process->has_rank)
        snprintf(rank, sizeof(rank), ", rank %u", process->rank);
    const char *host = process->host;
    char *name = gmd_sprintf("%s%s%s%s",
                             process->command ? process->command
                             : process->run   ? process->run
                                              : "?",
                             rank, *host ? " on " : "", host);
    put_name(trace, "process", trace->pid, gmd_printable(name));
    free(name);

    gmd_name_cache_init(&trace->counters, process->n_sites);
    gmd_name_cache_init(&trace->works, process->n_works);
    gmd_name_cache_init(&trace->regions, process->n_regions);
}

static void end_process(struct trace *trace)
{
    size_t cursor = 0;

    end_counters(trace);
    put_marks(trace);
    for (struct row *row; (row = gmd_map_next(&trace->rows, &cursor));)
        free(row->outer);
    gmd_map_deinit(&trace->rows);
    gmd_name_cache_deinit(&trace->counters);
    gmd_name_cache_deinit(&trace->works);
    gmd_name_cache_deinit(&trace->regions);
}

int gmd_export_perfetto(struct gmd_export *export)
{
    struct trace trace = {.export = export,
                          .last_id = FIRST_MADE_UP_ID,
                          .pids = GMD_MAP_INIT(bool),
                          .rows = GMD_MAP_INIT(struct row)};
    int r = 0;

    fputs("{\"displayTimeUnit\":\"ns\",\"traceEvents\":[", export->file);
    for (size_t i = 0; r == 0 && i < export->n_processes; i++) {
        begin_process(&trace, &export->processes[i]);
        r = gmd_export_visit(
            export, &export->processes[i],
            &(struct gmd_record_visitor){on_memory, on_work, on_span, NULL, &trace});
        end_process(&trace);
    }
    fputs("\n]}\n", export->file);
    gmd_map_deinit(&trace.pids);
    return r;
}
