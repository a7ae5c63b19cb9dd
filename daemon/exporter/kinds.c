#include "daemon/exporter/kinds.h"

#include "model/breakdown.h"

bool gmd_holding_is_exported(const struct gmd_proc *proc, const struct gmd_holding *holding)
{
    return proc->traced ? gmd_holding_is_used(holding) : holding->state.listed;
}

void gmd_kinds_add_untraced(struct gmd_kinds *kinds, int64_t bytes)
{
    kinds->n_untraced++;
    kinds->untraced_bytes = gmd_add_figures(kinds->untraced_bytes, bytes);
}

void gmd_kinds_add(struct gmd_kinds *kinds, const struct gmd_proc *proc,
                   const struct gmd_holding *holding)
{
    if (!gmd_proc_has_ledger(proc)) {
        gmd_kinds_add_untraced(kinds, gmd_holding_driver_bytes(proc, holding));
        return;
    }

    struct gmd_breakdown breakdown = gmd_holding_breakdown_now(proc, holding);
    kinds->n_traced++;
    kinds->driver_bytes = gmd_add_figures(kinds->driver_bytes, breakdown.driver_bytes);
    for (size_t i = 0; i < GMD_N_PARTS; i++) {
        if (breakdown.parts.bytes[i] < 0)
            kinds->n_unknown[i]++;
        else
            kinds->part_bytes[i] = gmd_add_figures(kinds->part_bytes[i], breakdown.parts.bytes[i]);
    }
}

void gmd_kinds_write(const struct gmd_kinds *kinds, struct gmd_page *page, enum gmd_family family,
                     const struct gmd_labels *labels)
{
    struct gmd_labels kind;
    int64_t explained_bytes = 0;

    for (size_t i = 0; i < GMD_N_PARTS; i++) {
        if (kinds->n_unknown[i] == kinds->n_traced)
            continue;
        kind = gmd_labels_with(labels, "kind", gmd_part_name((enum gmd_part)i));
        gmd_page_figure(page, family, &kind, kinds->part_bytes[i]);
        explained_bytes = gmd_add_figures(explained_bytes, kinds->part_bytes[i]);
    }
    if (kinds->n_traced > 0 && kinds->driver_bytes >= 0 && explained_bytes >= 0) {
        kind = gmd_labels_with(labels, "kind", "unexplained");
        gmd_page_signed(page, family, &kind, kinds->driver_bytes - explained_bytes);
    }
    if (kinds->n_untraced > 0) {
        kind = gmd_labels_with(labels, "kind", "untraced");
        gmd_page_figure(page, family, &kind, kinds->untraced_bytes);
    }
}
