#include "model/state/quota.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "common/common.h"
#include "model/state/state.h"

#define UNKNOWN_USER UINT64_MAX

static uint64_t *user_bytes(const struct gmd_proc *proc)
{
    return gmd_map_find(&proc->model->user_bytes, proc->charge.user);
}

int gmd_proc_charge_to_user(struct gmd_proc *proc)
{
    uint64_t user = proc->identity.has_uid ? (uint64_t)proc->identity.uid + 1 : UNKNOWN_USER;
    uint64_t bytes = proc->charge.bytes;

    if (user == proc->charge.user)
        return 0;
    if (!gmd_map_put(&proc->model->user_bytes, user))
        return -ENOMEM;

    gmd_proc_refund(proc, bytes);
    proc->charge.user = user;
    gmd_proc_force_charge(proc, bytes);
    return 0;
}

static bool fits(uint64_t used_bytes, uint64_t bytes, uint64_t limit_bytes)
{
    return gmd_add_saturating(used_bytes, bytes) <= limit_bytes;
}

static int charge(struct gmd_proc *proc, uint64_t bytes, bool is_detail)
{
    struct gmd_model *model = proc->model;
    const struct gmd_model_options *options = &model->options;

    /* Take nothing from anyone for a charge that could not fit anyway. */
    if (!fits(is_detail ? proc->charge.bytes : 0, bytes,
              GMD_MIN(options->max_user_bytes, options->max_total_bytes)))
        return -EDQUOT;
    while (!fits(*user_bytes(proc), bytes, options->max_user_bytes))
        if (!model->make_room(proc, proc->charge.user, is_detail))
            return -EDQUOT;
    while (!fits(model->used_bytes, bytes, options->max_total_bytes))
        if (!model->make_room(proc, 0, is_detail))
            return -EDQUOT;

    gmd_proc_force_charge(proc, bytes);
    return 0;
}

int gmd_proc_charge(struct gmd_proc *proc, uint64_t bytes)
{
    return charge(proc, bytes, false);
}

int gmd_proc_charge_detail(struct gmd_proc *proc, uint64_t bytes)
{
    return charge(proc, bytes, true);
}

static void note_loss(struct gmd_proc *proc, protobuf_c_boolean *flag)
{
    proc->model->n_reduced += !proc->state.quota_cost_stacks && !proc->state.quota_cost_timeline;
    *flag = true;
}

void gmd_proc_note_lost_stacks(struct gmd_proc *proc)
{
    note_loss(proc, &proc->state.quota_cost_stacks);
}

void gmd_proc_note_thinned(struct gmd_proc *proc)
{
    note_loss(proc, &proc->state.quota_cost_timeline);
}

void gmd_proc_force_charge(struct gmd_proc *proc, uint64_t bytes)
{
    *user_bytes(proc) += bytes;
    proc->model->used_bytes += bytes;
    proc->charge.bytes += bytes;
}

void gmd_proc_refund(struct gmd_proc *proc, uint64_t bytes)
{
    if (bytes == 0)
        return;

    uint64_t *used_bytes = user_bytes(proc);
    *used_bytes -= bytes;
    proc->model->used_bytes -= bytes;
    proc->charge.bytes -= bytes;
    if (*used_bytes == 0)
        gmd_map_erase(&proc->model->user_bytes, used_bytes);
}

int gmd_proc_allocate(struct gmd_proc *proc, void *out_address, size_t size_bytes)
{
    int r = gmd_proc_charge(proc, size_bytes + GMD_MALLOC_OVERHEAD_BYTES);
    if (r < 0)
        return r;

    void *memory = calloc(1, GMD_MAX(size_bytes, 1));
    if (!memory) {
        gmd_proc_refund(proc, size_bytes + GMD_MALLOC_OVERHEAD_BYTES);
        return -ENOMEM;
    }
    memcpy(out_address, &memory, sizeof(memory));
    return 0;
}

int gmd_proc_copy_text(struct gmd_proc *proc, char **out, const char *text)
{
    size_t size_bytes = strlen(text) + 1;
    int r = gmd_proc_allocate(proc, out, size_bytes);
    if (r == 0)
        memcpy(*out, text, size_bytes);
    return r;
}

int gmd_proc_reserve(struct gmd_proc *proc, void *items_address, size_t *capacity, size_t n_items,
                     size_t item_bytes)
{
    if (n_items <= *capacity)
        return 0;

    size_t new_capacity = GMD_MAX(n_items, *capacity * 2);
    uint64_t extra_bytes = (new_capacity - *capacity) * item_bytes;
    int r = gmd_proc_charge(proc, extra_bytes);
    if (r < 0)
        return r;

    r = gmd_array_reserve(items_address, capacity, new_capacity, item_bytes);
    if (r < 0)
        gmd_proc_refund(proc, extra_bytes);
    return r;
}

uint64_t gmd_model_used_bytes(const struct gmd_model *model)
{
    return model->used_bytes;
}

uint64_t gmd_model_n_reduced(const struct gmd_model *model)
{
    return model->n_reduced;
}
