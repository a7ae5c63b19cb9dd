#include "model/capture/mem_events/mem_events.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/common.h"
#include "common/names.h"

#define START_NS GMD_SECOND /* In the model, 0 means never. */
#define BATCH_RECORDS 2048U
#define PROCESS_KEY 1U
/* The last ids are for sites whose region and label are not recorded. */
#define MAX_NAMED_SITES (GMD_SITES_MAX - 4 * GMD_N_KINDS)

#define EMIT(run, BODY, field, value)                                                              \
    emit(run, (Gmd__Event){.body_case = GMD__EVENT__BODY_##BODY, .field = (value)})
#define REPORT(run, BODY, field, value)                                                            \
    report(run, (Gmd__Report){.body_case = GMD__REPORT__BODY_##BODY, .field = (value)})
#define DEFINE(run, last_id, BODY, field, value)                                                   \
    define(run, last_id,                                                                           \
           (Gmd__Definition){.body_case = GMD__DEFINITION__BODY_##BODY, .field = (value)})

struct allocation {
    uint64_t bytes;
    uint32_t site;
    uint32_t label_hash;
    uint64_t count; /* Above 1 only for those with no address. */
};

struct gmd_mem_run {
    struct gmd_model *model;
    struct gmd_error *error;
    int failure; /* It sticks, and nothing more is played. */
    uint64_t now_ns;
    char doubt[GMD_LABEL_BYTES]; /* Why the figures are not exact. */

    struct gmd_names regions;
    struct gmd_names labels;
    struct gmd_map site_ids;
    struct gmd_map live;
    struct gmd_map aliases; /* Of char *, by the hash of the name in the file. */
    uint32_t gpu;
    uint64_t n_records;

    uint64_t depth; /* Regions past the last of these count as that one. */
    struct {
        uint32_t region;
        uint64_t start_ns;
    } open[GMD_REGION_MAX_DEPTH];

    struct {
        size_t n;
        uint64_t base_ns, last_ns, last_address;
        uint64_t delta_ns[BATCH_RECORDS], bytes[BATCH_RECORDS];
        uint32_t op[BATCH_RECORDS], site[BATCH_RECORDS];
        int64_t address_delta[BATCH_RECORDS];
    } records;
    struct {
        size_t n;
        uint32_t region[BATCH_RECORDS], thread[BATCH_RECORDS];
        uint64_t start_ns[BATCH_RECORDS], duration_ns[BATCH_RECORDS];
    } spans;
};

static void emit(struct gmd_mem_run *run, Gmd__Event event)
{
    event.base.descriptor = &gmd__event__descriptor;
    event.time_ns = run->now_ns;
    if (event.body_case != GMD__EVENT__BODY_NODE && event.body_case != GMD__EVENT__BODY_TRAILER)
        event.process = PROCESS_KEY;
    if (!run->failure)
        run->failure = gmd_model_apply(run->model, &event, run->error);
}

static void report(struct gmd_mem_run *run, Gmd__Report body)
{
    body.base.descriptor = &gmd__report__descriptor;
    EMIT(run, REPORT, report, &body);
}

static uint32_t define(struct gmd_mem_run *run, uint32_t last_id, Gmd__Definition definition)
{
    definition.base.descriptor = &gmd__definition__descriptor;
    definition.id = last_id + 1;
    REPORT(run, DEFINITION, definition, &definition);
    return definition.id;
}

static uint32_t define_region(void *context, uint32_t parent, const char *name)
{
    struct gmd_mem_run *run = context;
    Gmd__Region region = GMD__REGION__INIT;

    region.parent = parent;
    region.name = (char *)name;
    return DEFINE(run, run->regions.last_id, REGION, region, &region);
}

static uint32_t define_label(void *context, uint32_t parent, const char *name)
{
    struct gmd_mem_run *run = context;

    (void)parent;
    return DEFINE(run, run->labels.last_id, LABEL, label, (char *)name);
}

static void run_out_of_memory(struct gmd_mem_run *run)
{
    if (!run->failure)
        run->failure = GMD_FAIL(run->error, -ENOMEM, "out of memory");
}

static void add_alias(struct gmd_mem_run *run, const struct gmd_mem_line *line)
{
    char *copy = strndup(line->full_name, GMD_NAME_BYTES - 1);
    char **alias =
        copy ? gmd_map_put(&run->aliases, gmd_hash(line->name, strlen(line->name), 0)) : NULL;

    free(alias ? *alias : copy);
    if (alias)
        *alias = copy;
    else
        run_out_of_memory(run);
}

static uint32_t name_id(struct gmd_mem_run *run, struct gmd_names *names, uint32_t parent,
                        const char *name)
{
    char **alias = run->aliases.n_entries
                       ? gmd_map_find(&run->aliases, gmd_hash(name, strlen(name), 0))
                       : NULL;
    uint32_t id = gmd_names_id(names, parent, alias ? *alias : name);
    if (id == 0)
        run_out_of_memory(run);
    return id;
}

static uint64_t site_key(const Gmd__Site *site)
{
    return (uint64_t)site->region << 40 | (uint64_t)site->label << 8 | site->kind;
}

static uint32_t current_region(const struct gmd_mem_run *run)
{
    return run->depth ? run->open[GMD_MIN(run->depth, GMD_REGION_MAX_DEPTH) - 1].region : 0;
}

/* Returns 0 if memory ran out. */
static uint32_t find_site(struct gmd_mem_run *run, const struct gmd_mem_line *line)
{
    uint32_t n_sites = (uint32_t)run->site_ids.n_entries;
    Gmd__Site site = GMD__SITE__INIT;

    run->regions.is_thrifty = run->labels.is_thrifty = n_sites >= MAX_NAMED_SITES / 2;
    site.kind = line->kind;
    site.region = current_region(run);
    site.label = *line->name ? name_id(run, &run->labels, 0, line->name) : 0;
    if (n_sites >= MAX_NAMED_SITES && !gmd_map_find(&run->site_ids, site_key(&site))) {
        site.region = site.region ? gmd_names_not_recorded(&run->regions) : 0;
        site.label = site.label ? gmd_names_not_recorded(&run->labels) : 0;
    }

    uint32_t *id = gmd_map_put(&run->site_ids, site_key(&site));
    if (!id || *id)
        return id ? *id : 0;
    if (gmd_space_is_on_gpu(gmd_kind_space(site.kind))) {
        Gmd__Gpu nameless = GMD__GPU__INIT;
        site.gpu = run->gpu = run->gpu ? run->gpu : DEFINE(run, 0, GPU, gpu, &nameless);
    }
    return *id = DEFINE(run, n_sites, SITE, site, &site);
}

static void flush_records(struct gmd_mem_run *run)
{
    Gmd__MemoryBatch batch = GMD__MEMORY_BATCH__INIT;

    batch.base_ns = run->records.base_ns;
    batch.delta_ns = run->records.delta_ns;
    batch.op = run->records.op;
    batch.site = run->records.site;
    batch.bytes = run->records.bytes;
    batch.address_delta = run->records.address_delta;
    batch.n_delta_ns = batch.n_op = batch.n_site = run->records.n;
    batch.n_bytes = batch.n_address_delta = run->records.n;
    REPORT(run, MEMORY, memory, &batch);
    run->n_records += run->records.n;
    run->records.n = 0;
}

static void add_record(struct gmd_mem_run *run, Gmd__Op op, const struct allocation *allocation,
                       uint64_t address)
{
    size_t i = run->records.n++;

    if (i == 0) {
        run->records.base_ns = run->records.last_ns = run->now_ns;
        run->records.last_address = 0;
    }
    run->records.delta_ns[i] = run->now_ns - run->records.last_ns;
    run->records.op[i] = op;
    run->records.site[i] = allocation->site;
    run->records.bytes[i] = allocation->bytes;
    run->records.address_delta[i] = (int64_t)(address - run->records.last_address);
    run->records.last_ns = run->now_ns;
    run->records.last_address = address;
    if (run->records.n == BATCH_RECORDS)
        flush_records(run);
}

static void flush_spans(struct gmd_mem_run *run)
{
    Gmd__SpanBatch batch = GMD__SPAN_BATCH__INIT;

    batch.region = run->spans.region;
    batch.thread = run->spans.thread;
    batch.start_ns = run->spans.start_ns;
    batch.duration_ns = run->spans.duration_ns;
    batch.n_region = batch.n_thread = batch.n_start_ns = batch.n_duration_ns = run->spans.n;
    REPORT(run, SPANS, spans, &batch);
    run->spans.n = 0;
}

static void push(struct gmd_mem_run *run, const char *name)
{
    if (run->depth < GMD_REGION_MAX_DEPTH) {
        run->open[run->depth].region = name_id(run, &run->regions, current_region(run), name);
        run->open[run->depth].start_ns = run->now_ns;
    }
    run->depth++;
}

static void pop(struct gmd_mem_run *run)
{
    if (run->depth == 0 || --run->depth >= GMD_REGION_MAX_DEPTH)
        return;

    size_t i = run->spans.n++;
    run->spans.region[i] = run->open[run->depth].region;
    run->spans.start_ns[i] = run->open[run->depth].start_ns;
    run->spans.duration_ns[i] = run->now_ns - run->spans.start_ns[i];
    if (run->spans.n == BATCH_RECORDS)
        flush_spans(run);
}

static uint32_t hash_label(const struct gmd_mem_line *line)
{
    return (uint32_t)gmd_hash(line->name, strlen(line->name), 0);
}

/* With no address, the size and the label are all that can pair a free with its allocation. */
static uint64_t allocation_key(const struct gmd_mem_line *line)
{
    uint64_t key[] = {line->address, line->address ? 0 : line->bytes,
                      line->address ? 0 : hash_label(line)};
    return gmd_hash(key, sizeof(key), line->kind);
}

static void doubt(struct gmd_mem_run *run, uint64_t line_number, const char *what)
{
    if (!*run->doubt)
        snprintf(run->doubt, sizeof(run->doubt), "line %" PRIu64 " %s", line_number, what);
}

static void allocate(struct gmd_mem_run *run, const struct gmd_mem_line *line, uint64_t line_number)
{
    uint32_t site = find_site(run, line);
    struct allocation *entry = site ? gmd_map_put(&run->live, allocation_key(line)) : NULL;
    if (!entry) {
        run_out_of_memory(run);
        return;
    }

    if (entry->count > 0 && line->address) {
        doubt(run, line_number, "allocates an address whose earlier free is not in the file");
        add_record(run, GMD__OP__OP_FREE, entry, line->address);
        entry->count = 0;
    }
    if (entry->count > 0 && entry->site != site)
        doubt(run, line_number, "allocates with no address, so its region cannot be followed");
    if (entry->count++ == 0)
        *entry = (struct allocation){line->bytes, site, hash_label(line), 1};
    add_record(run, GMD__OP__OP_ALLOCATE, entry, line->address);
}

/* The allocation's own size counts: some releases of Kokkos add the header to only one of them. */
static void release(struct gmd_mem_run *run, const struct gmd_mem_line *line, uint64_t line_number)
{
    struct allocation *entry = gmd_map_find(&run->live, allocation_key(line));

    if (entry) {
        add_record(run, GMD__OP__OP_FREE, entry, line->address);
        if (--entry->count == 0)
            gmd_map_erase(&run->live, entry);
    } else if (line->bytes > 0) {
        doubt(run, line_number, "frees memory whose allocation is not in the file");
    }
}

bool gmd_mem_run_confirms(const struct gmd_mem_run *run, const struct gmd_mem_line *line)
{
    const struct allocation *entry = gmd_map_find(&run->live, allocation_key(line));
    return line->op == GMD_MEM_FREE && entry && entry->label_hash == hash_label(line);
}

int gmd_mem_run_add(struct gmd_mem_run *run, const struct gmd_mem_line *line, uint64_t line_number)
{
    run->now_ns = GMD_MAX(run->now_ns, START_NS + line->elapsed_ns);
    if (line->op == GMD_MEM_ALLOCATE && line->bytes > 0)
        allocate(run, line, line_number);
    else if (line->op == GMD_MEM_FREE)
        release(run, line, line_number);
    else if (line->op == GMD_MEM_PUSH)
        push(run, line->name);
    else if (line->op == GMD_MEM_POP)
        pop(run);
    else if (line->op == GMD_MEM_ALIAS)
        add_alias(run, line);
    return run->failure;
}

int gmd_mem_run_finish(struct gmd_mem_run *run, uint64_t cut_line)
{
    Gmd__Status status = GMD__STATUS__INIT;
    Gmd__Goodbye goodbye = GMD__GOODBYE__INIT;
    Gmd__End end = GMD__END__INIT;
    Gmd__Trailer trailer = GMD__TRAILER__INIT;

    while (run->depth > 0)
        pop(run);
    flush_records(run);
    flush_spans(run);
    if (cut_line)
        snprintf(run->doubt, sizeof(run->doubt), "the file is cut short in line %" PRIu64,
                 cut_line);
    status.memory_records_made = run->n_records;
    status.ledger_incomplete_reason = run->doubt;
    REPORT(run, STATUS, status, &status);
    /* What a cut file never frees may have been freed in the part that is lost. */
    if (!cut_line)
        REPORT(run, GOODBYE, goodbye, &goodbye);
    EMIT(run, END, end, &end);
    EMIT(run, TRAILER, trailer, &trailer);
    return run->failure;
}

int gmd_mem_run_new(struct gmd_mem_run **out, struct gmd_model *model, const char *name,
                    struct gmd_error *error)
{
    Gmd__Node node = GMD__NODE__INIT;
    Gmd__Identity identity = GMD__IDENTITY__INIT;
    Gmd__Hello hello = GMD__HELLO__INIT;
    struct gmd_mem_run *run = calloc(1, sizeof(*run));
    if (!run)
        return GMD_FAIL(error, -ENOMEM, "out of memory");

    run->model = model;
    run->error = error;
    run->now_ns = START_NS;
    run->regions = (struct gmd_names)GMD_NAMES_INIT(define_region, GMD_REGIONS_MAX, UINT32_MAX);
    run->labels = (struct gmd_names)GMD_NAMES_INIT(define_label, GMD_LABELS_MAX, UINT32_MAX);
    run->regions.context = run->labels.context = run;
    run->site_ids = (struct gmd_map)GMD_MAP_INIT(uint32_t);
    run->live = (struct gmd_map)GMD_MAP_INIT(struct allocation);
    run->aliases = (struct gmd_map)GMD_MAP_INIT(char *);

    node.format_version = GMD_CAPTURE_VERSION;
    node.origin = "mem_events";
    hello.run = (char *)name;
    EMIT(run, NODE, node, &node);
    EMIT(run, IDENTITY, identity, &identity);
    REPORT(run, HELLO, hello, &hello);

    int r = run->failure;
    if (r < 0)
        gmd_mem_run_free(run);
    else
        *out = run;
    return r;
}

void gmd_mem_run_free(struct gmd_mem_run *run)
{
    if (!run)
        return;

    size_t cursor = 0;
    for (char **alias; (alias = gmd_map_next(&run->aliases, &cursor));)
        free(*alias);
    gmd_map_deinit(&run->aliases);
    gmd_names_deinit(&run->regions);
    gmd_names_deinit(&run->labels);
    gmd_map_deinit(&run->site_ids);
    gmd_map_deinit(&run->live);
    free(run);
}
