/*
 * The viewer needs every tensor inside a segment. One whose place is unknown gets a segment of its
 * own, cut from the reserved bytes whose place is unknown too, so the total reserved stays true.
 */
#include <stdlib.h>

#include "cli/snapshot/snapshot.h"
#include "common/common.h"

struct placing {
    struct gmd_layout *layout;
    uint64_t time_ns;
    uint64_t next_address;
    uint64_t reserved_bytes; /* In the real segments that are not placed. */
    uint64_t used_bytes;     /* In the made-up ones that hold a tensor, */
    uint64_t empty_bytes;    /* and in those that do not. */
    struct gmd_trace_entries empty;
    struct gmd_traced_block *small_tensors; /* If they are there now. */
};

static void append(struct gmd_trace_entries *entries, struct gmd_trace_entry entry)
{
    if (gmd_array_reserve(&entries->items, &entries->capacity, entries->n_items + 1,
                          sizeof(entry)) < 0)
        gmd_must(NULL);
    entries->items[entries->n_items++] = entry;
}

static void trace_segment(struct placing *placing, uint64_t address, uint64_t bytes, bool is_free)
{
    append(&placing->layout->trace,
           (struct gmd_trace_entry){placing->time_ns, address, bytes, .is_free = is_free});
}

static uint64_t make_segment(struct placing *placing, uint64_t bytes)
{
    uint64_t address = placing->next_address;

    placing->next_address += bytes;
    trace_segment(placing, address, bytes, false);
    return address;
}

static void push_empty(struct placing *placing, uint64_t address, uint64_t bytes)
{
    append(&placing->empty, (struct gmd_trace_entry){.address = address, .bytes = bytes});
    placing->empty_bytes += bytes;
}

static struct gmd_trace_entry pop_empty(struct placing *placing)
{
    struct gmd_trace_entry segment = placing->empty.items[--placing->empty.n_items];

    placing->empty_bytes -= segment.bytes;
    return segment;
}

/* Makes the empty segments what the used ones leave of the reserved bytes. */
static void balance(struct placing *placing)
{
    uint64_t bytes =
        placing->reserved_bytes - GMD_MIN(placing->used_bytes, placing->reserved_bytes);
    uint64_t address = 0;

    while (placing->empty_bytes > bytes) {
        struct gmd_trace_entry segment = pop_empty(placing);
        trace_segment(placing, segment.address, segment.bytes, true);
        address = segment.address;
    }
    bytes -= placing->empty_bytes;
    if (bytes == 0)
        return;
    if (address)
        trace_segment(placing, address, bytes, false);
    push_empty(placing, address ? address : make_segment(placing, bytes), bytes);
}

static void trace_block(struct placing *placing, const struct gmd_traced_block *block, bool is_free)
{
    append(&placing->layout->trace, (struct gmd_trace_entry){placing->time_ns, block->address,
                                                             block->bytes, block, is_free});
}

static void place(struct placing *placing, struct gmd_traced_block *tensor, uint64_t segment_bytes)
{
    const struct gmd_trace_entries *empty = &placing->empty;
    bool fits = empty->n_items > 0 && empty->items[empty->n_items - 1].bytes == segment_bytes;

    tensor->segment_bytes = segment_bytes;
    placing->used_bytes += segment_bytes;
    if (fits)
        tensor->address = pop_empty(placing).address;
    balance(placing);
    if (!fits)
        tensor->address = make_segment(placing, segment_bytes);
    trace_block(placing, tensor, false);
    if (tensor->is_small_tensors)
        placing->small_tensors = tensor;
}

static void release(struct placing *placing, const struct gmd_traced_block *tensor)
{
    trace_block(placing, tensor, true);
    placing->used_bytes -= tensor->segment_bytes;
    push_empty(placing, tensor->address, tensor->segment_bytes);
    if (tensor == placing->small_tensors)
        placing->small_tensors = NULL;
}

/* The small tensors give up their spare bytes before the total has to pass what is reserved. */
static void make_room(struct placing *placing, uint64_t bytes)
{
    struct gmd_traced_block *small = placing->small_tensors;

    if (small && small->segment_bytes > small->bytes &&
        placing->used_bytes + bytes > placing->reserved_bytes) {
        release(placing, small);
        place(placing, small, small->bytes);
    }
    balance(placing);
}

static void apply(struct placing *placing, struct gmd_traced_block *block, bool is_free)
{
    if (block->is_placed) {
        make_room(placing, 0);
        trace_block(placing, block, is_free);
    } else if (block->is_segment) {
        placing->reserved_bytes += is_free ? 0 - block->bytes : block->bytes;
    } else if (is_free) {
        release(placing, block);
    } else {
        /* With bytes to spare, most changes of the small tensors need no new segment. */
        uint64_t bytes = block->bytes + (0 - block->bytes) % GMD_SMALL_SEGMENT_BYTES;
        make_room(placing, block->bytes);
        place(placing, block,
              block->is_small_tensors && bytes <= placing->empty_bytes ? bytes : block->bytes);
    }
}

static void add_left(struct gmd_trace_entries *left, const struct gmd_traced_block *block)
{
    if (block->end.order || (block->is_segment && !block->is_placed))
        return;
    append(left, (struct gmd_trace_entry){.address = block->address, block->bytes, block});
    if (!block->is_placed)
        append(left, (struct gmd_trace_entry){.address = block->address, block->segment_bytes});
}

struct step {
    struct gmd_block_event event;
    struct gmd_traced_block *block;
};

static int earliest_first(const void *left, const void *right)
{
    const struct step *a = left;
    const struct step *b = right;

    return (a->event.order > b->event.order) - (a->event.order < b->event.order);
}

static int lowest_first(const void *left, const void *right)
{
    const struct gmd_trace_entry *a = left;
    const struct gmd_trace_entry *b = right;

    if (a->address != b->address)
        return a->address < b->address ? -1 : 1;
    return gmd_entry_is_segment(b) - gmd_entry_is_segment(a);
}

void gmd_layout_init(struct gmd_layout *layout, struct gmd_traced_blocks *blocks)
{
    struct placing placing = {.layout = layout, .next_address = GMD_SNAPSHOT_MADE_UP};
    struct step *steps = gmd_must(calloc(2 * blocks->n_items + 1, sizeof(*steps)));
    size_t n_steps = 0;

    *layout = (struct gmd_layout){0};
    for (size_t i = 0; i < blocks->n_items; i++) {
        struct gmd_traced_block *block = blocks->items[i];
        steps[n_steps++] = (struct step){block->start, block};
        if (block->end.order)
            steps[n_steps++] = (struct step){block->end, block};
    }
    qsort(steps, n_steps, sizeof(*steps), earliest_first);

    for (const struct step *step = steps; step < steps + n_steps; step++) {
        if (step->event.time_ns != placing.time_ns)
            make_room(&placing, 0);
        placing.time_ns = step->event.time_ns;
        apply(&placing, step->block, step->event.order == step->block->end.order);
    }
    make_room(&placing, 0);
    for (size_t i = 0; i < blocks->n_items; i++)
        add_left(&layout->left, blocks->items[i]);
    while (placing.empty.n_items > 0)
        append(&layout->left, pop_empty(&placing));
    if (layout->left.n_items > 1)
        qsort(layout->left.items, layout->left.n_items, sizeof(*layout->left.items), lowest_first);
    free(placing.empty.items);
    free(steps);
}

void gmd_layout_deinit(struct gmd_layout *layout)
{
    free(layout->trace.items);
    free(layout->left.items);
}
