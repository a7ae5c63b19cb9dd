/* One line of the file that kokkos-tools' MemoryEvents writes. */
#ifndef GMD_MODEL_CAPTURE_MEM_EVENTS_LINE_H
#define GMD_MODEL_CAPTURE_MEM_EVENTS_LINE_H

#include <stdint.h>

#include "common/error.h"
#include "proto/capture.pb-c.h"

enum gmd_mem_op {
    GMD_MEM_NOTHING, /* A blank line or a comment. */
    GMD_MEM_ALLOCATE,
    GMD_MEM_FREE,
    GMD_MEM_PUSH,
    GMD_MEM_POP,
    GMD_MEM_ALIAS, /* A comment of our own export: name stands for full_name. */
};

struct gmd_mem_line {
    enum gmd_mem_op op;
    uint64_t elapsed_ns;
    const char *name; /* The label or the region, inside the text. It may be empty. */
    const char *full_name;
    uint64_t address;
    uint64_t bytes;
    Gmd__Kind kind;
};

/* text has no line ending, and is changed. Returns 0, or -EBADMSG with the cause in error. */
int gmd_mem_line_parse(struct gmd_mem_line *out, char *text, struct gmd_error *error);

#endif
