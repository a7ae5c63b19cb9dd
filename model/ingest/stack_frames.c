#include "model/ingest/stack_frames.h"

#include <errno.h>
#include <stdlib.h>

#include "common/common.h"
#include "common/hash_word.h"
#include "model/state/quota.h"

/* In a table and in a map, both with room to grow. */
#define FRAME_COST_BYTES (2 * sizeof(struct gmd_proc_frame) + 48U)

static int find_frame(struct gmd_proc *proc, const struct gmd_proc_frame *frame, uint32_t *out_id)
{
    struct gmd_proc_definitions *defined = &proc->defined;
    uint64_t hash = gmd_hash_word(frame->address, 0);
    hash = gmd_hash_word((uint64_t)frame->module << 32 | frame->function, hash);
    hash = gmd_hash_word((uint64_t)frame->file << 32 | frame->line, hash);
    uint32_t *id = gmd_map_find(&defined->frame_ids, hash);

    if (!id) {
        int r = gmd_proc_charge(proc, FRAME_COST_BYTES);
        if (r < 0)
            return r;
        if (defined->frame_ids.n_slots == 0)
            defined->frame_ids = (struct gmd_map)GMD_MAP_INIT(uint32_t);
        if (gmd_array_reserve(&defined->frames.items, &defined->frames.capacity,
                              defined->frames.n + 1, sizeof(*frame)) == 0)
            id = gmd_map_put(&defined->frame_ids, hash);
        if (!id)
            return -ENOMEM;
        defined->frames.items[defined->frames.n++] = *frame;
        *id = (uint32_t)defined->frames.n;
    }
    *out_id = *id;
    return 0;
}

int gmd_proc_add_stack(struct gmd_proc *proc, const Gmd__Stack *stack)
{
    uint32_t *calls = NULL;

    int r = gmd_proc_allocate(proc, &calls, stack->n_module * sizeof(*calls));
    for (size_t i = 0; r == 0 && i < stack->n_module; i++) {
        struct gmd_proc_frame frame = {.address = stack->address[i],
                                       .module = stack->module[i],
                                       .function = stack->function[i],
                                       .file = stack->file[i],
                                       .line = stack->line[i]};
        r = find_frame(proc, &frame, &calls[i]);
    }
    if (r < 0) {
        free(calls);
        return r;
    }
    proc->defined.stacks.items[proc->defined.stacks.n++] = (struct gmd_proc_stack){
        .calls = calls, .n_calls = (uint32_t)stack->n_module, .truncated = stack->truncated};
    return 0;
}
