#include "model/answers/kind_sums.h"

#include "model/state/breakdown.h"

_Static_assert(GMD_N_PARTS + 2 <= GMD_BYTE_KINDS_MAX, "the parts, unexplained and untraced");

bool gmd_process_gpu_is_counted(const struct gmd_proc *proc, const struct gmd_process_gpu *proc_gpu)
{
    return proc->hello.traced ? gmd_process_gpu_is_used(proc_gpu) : proc_gpu->state.listed;
}

void gmd_kind_sums_add_untraced(struct gmd_kind_sums *sums, int64_t bytes)
{
    sums->n_untraced++;
    sums->untraced_bytes = gmd_add_figures(sums->untraced_bytes, bytes);
}

void gmd_kind_sums_add(struct gmd_kind_sums *sums, const struct gmd_proc *proc,
                       const struct gmd_process_gpu *proc_gpu)
{
    if (!gmd_proc_has_ledger(proc)) {
        gmd_kind_sums_add_untraced(sums, gmd_process_gpu_driver_bytes(proc, proc_gpu));
        return;
    }

    struct gmd_breakdown breakdown = gmd_process_gpu_breakdown_now(proc, proc_gpu);
    sums->n_traced++;
    sums->driver_bytes = gmd_add_figures(sums->driver_bytes, breakdown.driver_bytes);
    for (size_t i = 0; i < GMD_N_PARTS; i++) {
        if (breakdown.parts.bytes[i] < 0)
            sums->n_unknown[i]++;
        else
            sums->part_bytes[i] = gmd_add_figures(sums->part_bytes[i], breakdown.parts.bytes[i]);
    }
}

void gmd_kind_sums_list(const struct gmd_kind_sums *sums, struct gmd_byte_kinds *out)
{
    int64_t explained_bytes = 0;

    out->n = 0;
    for (size_t i = 0; i < GMD_N_PARTS; i++) {
        if (sums->n_unknown[i] == sums->n_traced)
            continue;
        if (sums->part_bytes[i] >= 0)
            out->items[out->n++] =
                (struct gmd_byte_kind){gmd_part_name((enum gmd_part)i), sums->part_bytes[i]};
        explained_bytes = gmd_add_figures(explained_bytes, sums->part_bytes[i]);
    }
    if (sums->n_traced > 0 && sums->driver_bytes >= 0 && explained_bytes >= 0)
        out->items[out->n++] =
            (struct gmd_byte_kind){"unexplained", sums->driver_bytes - explained_bytes};
    if (sums->n_untraced > 0 && sums->untraced_bytes >= 0)
        out->items[out->n++] = (struct gmd_byte_kind){"untraced", sums->untraced_bytes};
}
