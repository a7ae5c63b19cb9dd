/* Readies answers for the page, and keeps them small. */
#ifndef GMD_CLI_REPORT_COMPACT_H
#define GMD_CLI_REPORT_COMPACT_H

#include "cli/base/answer.h"

struct gmd_compactor {
    json_object *frames;   /* Borrowed from the report: each frame once. */
    json_object *meanings; /* Likewise: what each part of a breakdown is. */
    json_object *indexes;  /* Into frames, by a frame's JSON. */
};

/* Adds "frames" and "meanings" to the report, which must outlive the compactor. */
void gmd_compactor_init(struct gmd_compactor *compactor, json_object *report);
void gmd_compactor_deinit(struct gmd_compactor *compactor);

/*
 * Throughout value, which may be NULL: cuts long text and spells its control characters out,
 * replaces each frame by its index, and adds "user" beside a uid and "short" beside a long symbol.
 */
void gmd_compact(struct gmd_compactor *compactor, json_object *value);

#endif
