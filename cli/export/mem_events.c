/*
 * The file of kokkos-tools' MemoryEvents. Its readers pair each free with an allocation by address,
 * or credit each line to the region that is open in the file, so both are made to come out right.
 */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "cli/export/export.h"
#include "cli/export/mem_events_names.h"
#include "cli/export/names.h"
#include "cli/export/process.h"
#include "common/common.h"
#include "common/map.h"
#include "proto/kind.h"

/* No process has addresses up here. */
#define MADE_UP_BLOCKS UINT64_C(0xfe00000000000000)
#define MADE_UP_REMAINDERS UINT64_C(0xff00000000000000)

struct block {
    uint64_t address;
    uint64_t bytes;
    uint32_t site;
    uint32_t count; /* Above 1 for equal blocks whose addresses are unknown. */
};

/* What a site holds that is not known block by block. It is written as one. */
struct remainder {
    uint64_t bytes, written_bytes;
    bool is_listed;
};

struct log {
    struct gmd_export *export;
    const struct gmd_walk_process *process;
    uint64_t time_ns;
    uint32_t region; /* The one that is open in the file. */
    struct gmd_name_cache names, region_names;
    struct gmd_map aliases;
    struct gmd_map blocks;
    uint64_t n_made_up;
    struct remainder *remainders; /* By site. */
    uint32_t *changed;            /* Sites whose remainders are yet to be written. */
    size_t n_changed;
};

static const char *space_of(struct gmd_walk_site site)
{
    static const char *const names[GMD_N_SPACES] = {
        [GMD__SPACE__SPACE_DEVICE] = "Cuda",
        [GMD__SPACE__SPACE_MANAGED] = "CudaUVM",
        [GMD__SPACE__SPACE_PINNED] = "CudaHostPinned",
        [GMD__SPACE__SPACE_HOST] = "Host",
    };
    return names[site.space];
}

static void begin_line(const struct log *log)
{
    gmd_put_decimal(log->export->file,
                    gmd_export_elapsed_ns(log->export, log->process, log->time_ns) / 1000, 6);
}

static uint32_t ancestor_at(const struct gmd_proc *proc, uint32_t region, uint32_t depth)
{
    while (region && gmd_walk_region(proc, region).depth > depth)
        region = gmd_walk_region(proc, region).parent;
    return region;
}

static uint32_t depth_of(const struct gmd_proc *proc, uint32_t region)
{
    return region ? gmd_walk_region(proc, region).depth : 0;
}

static void enter(struct log *log, uint32_t region)
{
    const struct gmd_proc *proc = log->process->proc;

    while (log->region != ancestor_at(proc, region, depth_of(proc, log->region))) {
        begin_line(log);
        fputs(" } PopRegion \n", log->export->file);
        log->region = gmd_walk_region(proc, log->region).parent;
    }
    while (log->region != region) {
        log->region = ancestor_at(proc, region, depth_of(proc, log->region) + 1);
        char **name = &log->region_names.texts[log->region];
        if (!*name)
            *name =
                gmd_mem_events_name(&log->aliases, log->export->file,
                                    gmd_printable(gmd_walk_region(proc, log->region).name), true);
        begin_line(log);
        fprintf(log->export->file, " PushRegion %s {\n", *name);
    }
}

static void put_line(struct log *log, uint32_t id, uint64_t address, uint64_t bytes, bool is_free)
{
    struct gmd_walk_site site = gmd_walk_site(log->process->proc, id);
    char **name = &log->names.texts[id];

    if (!*name)
        *name = gmd_mem_events_name(&log->aliases, log->export->file,
                                    site.label ? gmd_name_label(log->process->proc, site.label)
                                               : gmd_name_stack(log->process->proc, id),
                                    false);
    enter(log, site.region);
    begin_line(log);
    fprintf(log->export->file, " %#16" PRIx64 " %14" PRId64 " %16s %s %s\n", address,
            (int64_t)(is_free ? 0 - bytes : bytes), space_of(site),
            is_free ? "DeAllocate" : "Allocate  ", *name);
}

static void change_remainder(struct log *log, uint32_t site, int64_t bytes)
{
    struct remainder *remainder = &log->remainders[site];

    remainder->bytes += (uint64_t)bytes;
    if (!remainder->is_listed)
        log->changed[log->n_changed++] = site;
    remainder->is_listed = true;
}

/* All frees come first, so that the total never passes what was really held. */
static void put_remainders(struct log *log)
{
    for (size_t i = 0; i < log->n_changed; i++) {
        uint32_t site = log->changed[i];
        if (log->remainders[site].written_bytes > 0)
            put_line(log, site, MADE_UP_REMAINDERS | site, log->remainders[site].written_bytes,
                     true);
    }
    for (size_t i = 0; i < log->n_changed; i++) {
        uint32_t site = log->changed[i];
        struct remainder *remainder = &log->remainders[site];
        if (remainder->bytes > 0)
            put_line(log, site, MADE_UP_REMAINDERS | site, remainder->bytes, false);
        *remainder =
            (struct remainder){.bytes = remainder->bytes, .written_bytes = remainder->bytes};
    }
    log->n_changed = 0;
}

/* After thinning or a gap, nobody knows which of the blocks are still there. */
static void merge_blocks(struct log *log)
{
    size_t cursor = 0;

    for (struct block *block; (block = gmd_map_next(&log->blocks, &cursor));)
        for (uint32_t i = 0; i < block->count; i++) {
            put_line(log, block->site, block->address + i, block->bytes, true);
            change_remainder(log, block->site, (int64_t)block->bytes);
        }
    gmd_map_deinit(&log->blocks);
}

static uint64_t block_key(uint64_t address, uint32_t site, uint64_t bytes)
{
    uint64_t parts[] = {site, bytes};
    return address ? address : gmd_hash(parts, sizeof(parts), 0) | MADE_UP_REMAINDERS;
}

static void allocate(struct log *log, uint32_t site, uint64_t address, uint64_t bytes)
{
    /* Handles of virtual memory are not addresses, and could equal one. */
    if (address && gmd_map_find(&log->blocks, address))
        address = 0;

    struct block *block = gmd_must(gmd_map_put(&log->blocks, block_key(address, site, bytes)));
    if (block->count == 0)
        *block =
            (struct block){.address = address ? address : MADE_UP_BLOCKS + (log->n_made_up++ << 24),
                           .bytes = bytes,
                           .site = site};
    put_line(log, site, block->address + block->count++, bytes, false);
}

static void release(struct log *log, uint32_t site, uint64_t address, uint64_t bytes)
{
    struct block *block = gmd_map_find(&log->blocks, block_key(address, site, bytes));

    if (!block || block->site != site || block->bytes != bytes)
        block = gmd_map_find(&log->blocks, block_key(0, site, bytes));
    if (block) {
        put_line(log, site, block->address + --block->count, bytes, true);
        if (block->count == 0)
            gmd_map_erase(&log->blocks, block);
        return;
    }
    if (log->remainders[site].bytes < bytes)
        merge_blocks(log);
    change_remainder(log, site, (int64_t)(0 - bytes));
    put_remainders(log);
}

static void on_memory(void *context, const struct gmd_memory_row *row)
{
    struct log *log = context;
    const struct gmd_memory_record *record = &row->record;
    uint64_t bytes = (uint64_t)record->bytes;
    if (!space_of(gmd_walk_site(log->process->proc, record->site)))
        return;

    /* What only the CUDA runtime's teardown took back is a leak, and must read as one. */
    if (record->op == GMD_MEMORY_RECLAIM && record->is_at_exit)
        return;

    log->time_ns = record->time_ns;
    if (record->op == GMD_MEMORY_CHANGE) {
        merge_blocks(log);
        change_remainder(log, record->site, record->bytes);
        if (!record->continues)
            put_remainders(log);
        return;
    }
    if (record->op == GMD_MEMORY_RELABEL)
        release(log, record->from_site, record->address, bytes);
    if (record->op == GMD_MEMORY_ALLOCATE || record->op == GMD_MEMORY_RELABEL)
        allocate(log, record->site, record->address, bytes);
    else
        release(log, record->site, record->address, 0 - bytes);
}

static bool is_of_graphs(const struct log *log, uint32_t site)
{
    return strcmp(gmd_walk_site(log->process->proc, site).kind, "graph") == 0;
}

/* The driver keeps graphs' memory to the end, and that must not read as a leak. */
static void free_graph_memory(struct log *log)
{
    size_t cursor = 0;

    log->time_ns = GMD_MAX(log->time_ns, log->process->end_ns);
    for (struct block *block; (block = gmd_map_next(&log->blocks, &cursor));)
        for (uint32_t i = 0; i < block->count && is_of_graphs(log, block->site); i++)
            put_line(log, block->site, block->address + i, block->bytes, true);
    for (uint32_t site = 1; site <= log->process->n_sites; site++)
        if (log->remainders[site].bytes > 0 && is_of_graphs(log, site))
            change_remainder(log, site, (int64_t)(0 - log->remainders[site].bytes));
    put_remainders(log);
}

int gmd_export_mem_events(struct gmd_export *export)
{
    const struct gmd_walk_process *process = export->processes;
    size_t n_sites = process->n_sites;
    struct log log = {.export = export,
                      .process = process,
                      .aliases = GMD_ALIASES_INIT,
                      .blocks = GMD_MAP_INIT(struct block),
                      .remainders = gmd_must(calloc(n_sites + 1, sizeof(*log.remainders))),
                      .changed = gmd_must(calloc(n_sites + 1, sizeof(*log.changed)))};

    gmd_name_cache_init(&log.names, n_sites);
    gmd_name_cache_init(&log.region_names, process->n_regions);
    fputs("# Memory Events\n"
          "# Time     Ptr                  Size        MemSpace      Op         Name\n",
          export->file);
    if (gmd_record_store_omits(export->store, process->key, GMD_OMITS_MEMORY))
        fputs("# thinned: one block stands for all that a site held then\n", export->file);
    int r = gmd_export_visit(export, process,
                             &(struct gmd_record_visitor){.memory = on_memory, .context = &log});
    enter(&log, 0);
    if (process->has_ended)
        free_graph_memory(&log);

    gmd_name_cache_deinit(&log.names);
    gmd_name_cache_deinit(&log.region_names);
    gmd_map_deinit(&log.aliases);
    gmd_map_deinit(&log.blocks);
    free(log.remainders);
    free(log.changed);
    return r;
}
