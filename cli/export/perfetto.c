/* The JSON trace format that Perfetto and chrome://tracing read. Times are in microseconds. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "cli/export/formats.h"
#include "cli/export/names.h"
#include "cli/export/replay.h"
#include "common/array.h"
#include "model/oom.h"

/* Above any real PID or thread id. */
#define FIRST_MADE_UP_ID 5000000U
#define MAX_LANES 64U
#define MAX_OUTER_SPANS 65536U

struct interval {
    uint64_t start_ns, end_ns;
};

/* A row of the viewer, which the format calls a thread. Its slices must nest or keep apart. */
struct row {
    uint32_t tid;
    struct interval covered;          /* For GPU work. */
    GMD_TABLE(struct interval) outer; /* For regions: those that no later one contains. */
};

struct trace {
    struct gmd_export *export;
    const struct gmd_proc *proc;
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
    int64_t elapsed_ns = gmd_export_elapsed_ns(trace->export, trace->proc, time_ns);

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

static struct row *find_row(struct trace *trace, uint32_t gpu, uint32_t number, uint32_t lane)
{
    return gmd_must(gmd_map_put(&trace->rows, (uint64_t)number << 32 | gpu << 16 | lane << 1 | 1));
}

static void put_counter(struct trace *trace, uint32_t id, uint64_t time_ns, uint64_t bytes)
{
    const struct gmd_proc_site *site = &trace->proc->sites.items[id - 1];
    char **name = &trace->counters.texts[id];

    if (!*name) {
        char *gpu = gmd_name_gpu(trace->proc, site->gpu);
        *name = quote(gmd_sprintf("%s%s%s%s memory", *gpu ? "GPU " : "", gpu, *gpu ? " " : "",
                                  gmd_name_space(gmd_kind_space(site->kind))));
        free(gpu);
    }
    begin_at(trace, 'C', trace->pid, time_ns);
    fprintf(trace->export->file, ",\"name\":%s,\"args\":{\"bytes\":%" PRIu64 "}}", *name, bytes);
}

static void on_memory(void *context, const struct gmd_memory_step *step)
{
    struct trace *trace = context;
    const struct gmd_proc_site *site = &trace->proc->sites.items[step->site - 1];

    if (step->continues || step->type == GMD_STEP_RELABEL)
        return;
    trace->counted_sites[site->gpu][gmd_kind_space(site->kind)] = step->site;
    put_counter(trace, step->site, step->time_ns, step->account_bytes);
}

/* The kernels of a graph can overlap on one stream, and then need further lanes. */
static uint32_t lane_for(struct trace *trace, uint32_t gpu, uint32_t stream, struct interval when)
{
    for (uint32_t lane = 1;; lane++) {
        struct row *row = find_row(trace, gpu, stream, lane);
        if (!row->tid) {
            char *name = gmd_name_gpu(trace->proc, gpu);
            row->tid = add_row(
                trace, lane == 1 ? gmd_sprintf("GPU %s stream %u", name, stream)
                                 : gmd_sprintf("GPU %s stream %u (%u)", name, stream, lane));
            row->covered = when;
            free(name);
            return row->tid;
        }
        if (when.start_ns >= row->covered.end_ns || when.end_ns <= row->covered.start_ns ||
            lane == MAX_LANES) {
            row->covered.start_ns = GMD_MIN(row->covered.start_ns, when.start_ns);
            row->covered.end_ns = GMD_MAX(row->covered.end_ns, when.end_ns);
            return row->tid;
        }
    }
}

static char *describe_work(const struct gmd_proc *proc, uint32_t id)
{
    const struct gmd_proc_work *work = &proc->works.items[id - 1];
    char *name = quote(gmd_name_work(proc, id));
    char *region = work->region ? quote(gmd_name_region(proc, work->region)) : NULL;
    char *label = work->label ? quote(gmd_name_label(proc, work->label)) : NULL;
    char *text = gmd_sprintf(",\"cat\":\"%s\",\"name\":%s,\"args\":{%s%s%s%s%s%s",
                             gmd_name_work_type(work->type), name, region ? "\"region\":" : "",
                             region ? region : "", region ? "," : "", label ? "\"label\":" : "",
                             label ? label : "", label ? "," : "");
    free(name);
    free(region);
    free(label);
    return text;
}

static void on_work(void *context, const struct gmd_work_step *step)
{
    struct trace *trace = context;
    const struct gmd_proc_work *work = &trace->proc->works.items[step->work - 1];
    struct interval when = {step->start_ns, step->start_ns + step->duration_ns};
    char **description = &trace->works.texts[step->work];
    FILE *file = trace->export->file;
    if (step->duration_ns == 0)
        return;

    if (!*description)
        *description = describe_work(trace->proc, step->work);
    begin_slice(trace, lane_for(trace, work->gpu, step->stream, when), when);
    fputs_unlocked(*description, file);
    if (work->type == GMD__WORK_TYPE__WORK_TYPE_KERNEL)
        fprintf(file, "\"grid\":[%u,%u,%u],\"block\":[%u,%u,%u]}}", step->grid[0], step->grid[1],
                step->grid[2], step->block[0], step->block[1], step->block[2]);
    else
        fprintf(file, "\"bytes\":%" PRIu64 "}}", step->bytes);
}

/* Spans come as they close. Returns false for one that opened inside an earlier one. */
static bool nests(struct row *row, struct interval when)
{
    size_t n = row->outer.n;

    while (n > 0 && row->outer.items[n - 1].start_ns >= when.start_ns)
        n--;
    if ((n > 0 && row->outer.items[n - 1].end_ns > when.start_ns) ||
        (n < row->outer.n && row->outer.items[row->outer.n - 1].end_ns > when.end_ns))
        return false;

    if (n == MAX_OUTER_SPANS) {
        n /= 2;
        row->outer.items[n].start_ns = row->outer.items->start_ns;
        memmove(row->outer.items, row->outer.items + n, n * sizeof(when));
    }
    if (gmd_array_reserve(&row->outer.items, &row->outer.capacity, n + 1, sizeof(when)) < 0)
        gmd_must(NULL);
    row->outer.items[n] = when;
    row->outer.n = n + 1;
    return true;
}

static void on_span(void *context, const struct gmd_span *span)
{
    struct trace *trace = context;
    struct row *row = find_row(trace, 0, span->thread, 0);
    char **name = &trace->regions.texts[span->region];
    /* A region may have opened before CUDA, and so before tracing, began. */
    struct interval when = {
        GMD_MAX(span->start_ns, trace->proc->state.start_ns),
        GMD_MAX(span->start_ns + span->duration_ns, trace->proc->state.start_ns)};

    if (!*name)
        *name = quote(gmd_printable(trace->proc->regions.items[span->region - 1].name));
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
    const struct gmd_proc *proc = trace->proc;
    uint32_t tid = proc->n_gaps + proc->n_ooms ? add_row(trace, gmd_sprintf("gpumemd")) : 0;

    for (size_t i = 0; i < proc->n_gaps; i++) {
        begin_slice(trace, tid, (struct interval){proc->gaps_ns[i][0], proc->gaps_ns[i][1]});
        fputs(",\"cat\":\"gap\",\"name\":\"records were lost\"}", trace->export->file);
    }
    for (size_t i = 0; i < proc->n_ooms; i++) {
        const Gmd__OomState *oom = &proc->ooms[i]->state;
        if (!gmd_export_covers(trace->export, proc, oom->site))
            continue;
        char size[24] = "null";
        if (oom->requested_bytes > 0)
            snprintf(size, sizeof(size), "%" PRIu64, oom->requested_bytes);
        begin_at(trace, 'i', tid, oom->last_ns);
        fprintf(trace->export->file,
                ",\"cat\":\"oom\",\"name\":\"out of memory\",\"s\":\"t\","
                "\"args\":{\"requested_bytes\":%s,\"count\":%" PRIu64 "}}",
                size, oom->count);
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
                put_counter(trace, site, gmd_export_end_ns(trace->proc),
                            gmd_proc_has_ended(trace->proc)
                                ? 0
                                : trace->proc->sites.items[site - 1].book->account.bytes);
        }
}

static void begin_process(struct trace *trace, const struct gmd_proc *proc)
{
    bool *is_taken = proc->pid ? gmd_must(gmd_map_put(&trace->pids, proc->pid)) : NULL;
    char rank[32] = "";

    trace->proc = proc;
    trace->pid = is_taken && !*is_taken ? proc->pid : ++trace->last_id;
    if (is_taken)
        *is_taken = true;
    if (proc->has_rank)
        snprintf(rank, sizeof(rank), ", rank %u", proc->rank);
    const char *host = proc->source->host;
    char *name = gmd_sprintf("%s%s%s%s",
                             proc->command ? proc->command
                             : proc->run   ? proc->run
                                           : "?",
                             rank, *host ? " on " : "", host);
    put_name(trace, "process", trace->pid, gmd_printable(name));
    free(name);

    gmd_name_cache_init(&trace->counters, proc->sites.n);
    gmd_name_cache_init(&trace->works, proc->works.n);
    gmd_name_cache_init(&trace->regions, proc->regions.n);
}

static void end_process(struct trace *trace)
{
    size_t cursor = 0;

    end_counters(trace);
    put_marks(trace);
    for (struct row *row; (row = gmd_map_next(&trace->rows, &cursor));)
        free(row->outer.items);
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
    for (size_t i = 0; r == 0 && i < export->reels.n; i++) {
        begin_process(&trace, export->reels.items[i]->proc);
        r = gmd_replay(export, export->reels.items[i],
                       &(struct gmd_listener){on_memory, on_work, on_span, &trace, NULL});
        end_process(&trace);
    }
    fputs("\n]}\n", export->file);
    gmd_map_deinit(&trace.pids);
    return r;
}
