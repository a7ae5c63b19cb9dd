/* The history's tables, as docs/reference/formats.md describes them. */
#ifndef GMD_DAEMON_HISTORY_SCHEMA_H
#define GMD_DAEMON_HISTORY_SCHEMA_H

#include <stddef.h>

#define GMD_HISTORY_APPLICATION_ID 0x474d4448 /* "GMDH" */

struct gmd_schema {
    const char *const *steps; /* steps[N] is the SQL that takes a file from version N to N + 1. */
    size_t version;           /* The newest, and so the number of steps. */
    const char *check;        /* Names every column in use, and so compiles only if all exist. */
};

extern const struct gmd_schema gmd_history_schema;

#endif
