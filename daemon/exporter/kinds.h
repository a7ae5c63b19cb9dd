/* Sums the breakdowns of running processes, each byte under one kind. */
#ifndef GMD_EXPORTER_KINDS_H
#define GMD_EXPORTER_KINDS_H

#include "daemon/exporter/page.h"
#include "model/proc.h"

/* Zero means a sum of nothing. */
struct gmd_kinds {
    size_t n_traced;
    size_t n_untraced;
    int64_t part_bytes[GMD_N_PARTS];
    size_t n_unknown[GMD_N_PARTS]; /* The bytes of those are among the unexplained. */
    int64_t driver_bytes;          /* Of the traced, if it matches their parts; or GMD_UNKNOWN. */
    int64_t untraced_bytes;        /* Or GMD_UNKNOWN. */
};

/* False if the process has never used that GPU, or is untraced and has left it. */
bool gmd_holding_is_exported(const struct gmd_proc *proc, const struct gmd_holding *holding);

void gmd_kinds_add(struct gmd_kinds *kinds, const struct gmd_proc *proc,
                   const struct gmd_holding *holding);
void gmd_kinds_add_untraced(struct gmd_kinds *kinds, int64_t bytes);

/* Writes the known parts, `unexplained` and `untraced`; not those that nobody could add to. */
void gmd_kinds_write(const struct gmd_kinds *kinds, struct gmd_page *page, enum gmd_family family,
                     const struct gmd_labels *labels);

#endif
