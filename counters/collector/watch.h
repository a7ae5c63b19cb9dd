/* The driver's calls, other than launches, that must be kept apart from a replay. */
#ifndef GMD_COUNTERS_COLLECTOR_WATCH_H
#define GMD_COUNTERS_COLLECTOR_WATCH_H

#include "counters/collector/profiler_api.h"

#define GMD_WATCH_N_IDS 2048U

enum gmd_call_role {
    GMD_ROLE_NONE,
    /*
     * A replay puts memory back, which would undo a write and miss what was freed. Its copy of that
     * memory could also make an allocation fail.
     */
    GMD_ROLE_MEMORY,
    /* A stream waits for a value in memory, as it does in a collective that has no kernel. */
    GMD_ROLE_WAIT_VALUE,
    GMD_ROLE_WAIT_EVENT,
    GMD_ROLE_OPEN_EVENT, /* Of another process. */
    GMD_ROLE_BEGIN_CAPTURE,
    GMD_ROLE_END_CAPTURE,
};

/* Switches their callbacks on, those of sharing.h, and those of a context's start and end.
 * After subscribing. */
CUptiResult gmd_watch_enable(const struct gmd_profiler_api *api);

/* Any thread. */
enum gmd_call_role gmd_watch_role(CUpti_CallbackId id);

#endif
