/*
 * The export as a PyTorch snapshot, on the main thread. For each GPU, blocks.c pairs allocations
 * with frees, and layout.c gives each tensor a segment and orders the trace.
 */
#ifndef GMD_CLI_SNAPSHOT_SNAPSHOT_H
#define GMD_CLI_SNAPSHOT_SNAPSHOT_H

#include <sys/queue.h>

#include "cli/export/export.h"
#include "cli/export/process.h"

gmd_record_format_fn gmd_export_torch_snapshot;

/* A longer trace keeps half this many records around the peak, and half at its end. */
#define GMD_SNAPSHOT_MAX_RECORDS 100000U
/* Real addresses are below this, and made-up ones far enough below 2^53 for JavaScript. */
#define GMD_SNAPSHOT_MADE_UP (UINT64_C(1) << 48)
/* PyTorch keeps tensors of up to 1 MiB in segments of this size, and no others. */
#define GMD_SMALL_SEGMENT_BYTES (UINT64_C(2) << 20)

struct gmd_block_event {
    uint64_t order; /* From 1; 0 if it has not happened. */
    uint64_t time_ns;
};

/* A tensor or a segment, from its allocation to its free. */
struct gmd_traced_block {
    uint64_t address; /* 0 if unknown. */
    uint64_t bytes;
    uint64_t rounding_bytes; /* The part of those that was not asked for. */
    uint32_t site;           /* Its last, which has its role. */
    bool is_segment;
    bool is_small_tensors;
    bool is_rounding; /* Of the tensors whose own is unknown. */
    bool is_sum;      /* Of several allocations, whose records are lost. */
    bool is_placed;   /* The address can be used. A tensor is then in a placed segment for life. */
    const struct gmd_traced_block *segment; /* The real one that a tensor is in, or NULL. */
    struct gmd_block_event start, end;
    uint64_t first_record;
    uint64_t segment_bytes; /* Of the segment that is made up for it. */
    LIST_ENTRY(gmd_traced_block) link;
};

struct gmd_traced_blocks {
    struct gmd_traced_block **items; /* Owned. */
    size_t n_items, capacity;
    uint64_t n_records; /* Of tensors, before any were left out. */
    uint64_t end_ns;
};

/* Reads the export's one process, up to --at. Returns as gmd_export_visit does. */
int gmd_traced_blocks_init(struct gmd_traced_blocks *blocks, struct gmd_export *export,
                           struct gmd_stack_reader *stacks, uint32_t gpu);
void gmd_traced_blocks_deinit(struct gmd_traced_blocks *blocks);

/* A block, or a made-up segment, that comes or goes. */
struct gmd_trace_entry {
    uint64_t time_ns;
    uint64_t address;
    uint64_t bytes;
    const struct gmd_traced_block *block; /* Borrowed; NULL for a made-up segment. */
    bool is_free;
};

struct gmd_trace_entries {
    struct gmd_trace_entry *items;
    size_t n_items, capacity;
};

static inline bool gmd_entry_is_segment(const struct gmd_trace_entry *entry)
{
    return !entry->block || entry->block->is_segment;
}

struct gmd_layout {
    struct gmd_trace_entries trace;
    struct gmd_trace_entries left; /* At the end, by address: each segment, then its tensors. */
};

/* Gives the tensors that are not placed their made-up addresses. */
void gmd_layout_init(struct gmd_layout *layout, struct gmd_traced_blocks *blocks);
void gmd_layout_deinit(struct gmd_layout *layout);

#endif
