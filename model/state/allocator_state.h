/* What a framework's allocator has said of itself. Only that allocator's functions change it. */
#ifndef GMD_MODEL_STATE_ALLOCATOR_STATE_H
#define GMD_MODEL_STATE_ALLOCATOR_STATE_H

#include <stdbool.h>
#include <stdint.h>

enum gmd_allocator_status {
    GMD_ALLOCATOR_IS_UNREPORTED,
    GMD_ALLOCATOR_IS_ON,
    GMD_ALLOCATOR_IS_LEFT_ALONE,
};

/* Its newest report, less the figures of each GPU. Texts are NULL when absent. */
struct gmd_allocator_state {
    enum gmd_allocator_status status;
    uint64_t time_ns;   /* When its totals were last read, or 0. */
    uint64_t lines_ns;  /* The same for the lines that hold its tensors. */
    bool could_be_on;   /* Noted when the process is forgotten, as its modules go then. */
    bool is_exact;      /* Its tensors' records follow every event. */
    bool has_all_lines; /* Small tensors have records of their own too. */
    char *reason;
    char *version;
    char *lines_reason;
};

#endif
