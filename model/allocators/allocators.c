#include "model/allocators/allocators.h"

#include <stdlib.h>

#include "model/state/completeness.h"
#include "model/state/quota.h"
#include "model/state/state.h"

/* PyTorch's are exact before it has any. The others say so only once the space is theirs. */
static enum gmd_allocator_id find_tensor_allocator(const struct gmd_proc *proc)
{
    size_t found = 0;

    for (size_t id = GMD_N_ALLOCATORS; id-- > 0;) {
        if (proc->allocators[id].is_exact)
            return (enum gmd_allocator_id)id;
        if (proc->allocators[id].status != GMD_ALLOCATOR_IS_UNREPORTED)
            found = id;
    }
    return (enum gmd_allocator_id)found;
}

enum gmd_allocator_id gmd_space_allocator(const struct gmd_proc *proc, Gmd__Space space)
{
    for (size_t id = 0; id < GMD_N_ALLOCATORS; id++)
        if (proc->model->allocators[id]->parts_space == space)
            return (enum gmd_allocator_id)id;
    return find_tensor_allocator(proc);
}

const struct gmd_allocator_ops *gmd_tensor_allocator(const struct gmd_proc *proc)
{
    return proc->model->allocators[gmd_space_allocator(proc, GMD__SPACE__SPACE_TENSOR)];
}

bool gmd_tensors_are_exact(const struct gmd_proc *proc)
{
    return proc->allocators[gmd_space_allocator(proc, GMD__SPACE__SPACE_TENSOR)].is_exact;
}

bool gmd_tensors_have_roles(const struct gmd_proc *proc)
{
    return gmd_tensors_are_exact(proc) && gmd_tensor_allocator(proc)->tells_roles;
}

bool gmd_proc_space_is_sampled(const struct gmd_proc *proc, Gmd__Space space)
{
    if (space != GMD__SPACE__SPACE_TENSOR)
        return gmd_space_is_parts(space);

    const struct gmd_allocator_state *state = &proc->allocators[gmd_space_allocator(proc, space)];
    return state->lines_ns && !state->is_exact;
}

uint64_t gmd_space_sampled_ns(const struct gmd_proc *proc, Gmd__Space space)
{
    const struct gmd_allocator_state *state = &proc->allocators[gmd_space_allocator(proc, space)];

    return gmd_space_is_parts(space) ? state->time_ns : state->lines_ns;
}

const char *gmd_proc_space_incomplete_reason(const struct gmd_proc *proc, Gmd__Space space)
{
    const char *reason = gmd_proc_incomplete_reason(proc);
    if (reason || !gmd_space_is_in_allocator(space))
        return reason;

    enum gmd_allocator_id id = gmd_space_allocator(proc, space);
    const struct gmd_allocator_state *state = &proc->allocators[id];
    if (state->status != GMD_ALLOCATOR_IS_ON)
        return state->reason ? state->reason : proc->model->allocators[id]->unread_reason;
    return gmd_space_is_parts(space) ? NULL : state->lines_reason;
}

void gmd_allocators_keep_status(struct gmd_proc *proc)
{
    for (size_t id = 0; id < GMD_N_ALLOCATORS; id++)
        proc->allocators[id].could_be_on = proc->model->allocators[id]->could_be_on(proc);
}

void *gmd_allocator_keep_figures(struct gmd_proc *proc, enum gmd_allocator_id id, uint32_t gpu,
                                 size_t size_bytes)
{
    void **figures = &gmd_proc_gpu(proc, gpu)->allocator_figures[id];

    if (!*figures) {
        *figures = calloc(1, size_bytes);
        gmd_proc_force_charge(proc, *figures ? size_bytes : 0);
    }
    return *figures;
}
