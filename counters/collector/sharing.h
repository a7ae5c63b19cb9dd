/*
 * Whether another GPU or another process can write this process's memory. A replay puts memory
 * back between its passes, and would undo such a write. Nothing tells when the other side has let
 * go, so sharing lasts for the life of the process. Any thread.
 */
#ifndef GMD_COUNTERS_COLLECTOR_SHARING_H
#define GMD_COUNTERS_COLLECTOR_SHARING_H

#include <stdbool.h>

#include "counters/collector/profiler_api.h"

/* Returns whether gmd_sharing_hear needs the call of that id and name. */
bool gmd_sharing_watch(CUpti_CallbackId id, const char *name);

/* These two wait for the replays that are under way, if memory is shared or about to be. */
void gmd_sharing_hear(CUpti_CallbackId id, const CUpti_CallbackData *data);
void gmd_sharing_hear_launch(bool is_collective);

/* Never waits, as the driver may be holding a lock that a replay needs. */
void gmd_sharing_hear_context(CUcontext created);

/* If the watching begins after cuInit has returned, when calls may have been missed. */
void gmd_sharing_begin_late(void);
bool gmd_sharing_has_missed_calls(void);

/* NULL, or a few words on how memory came to be shared. */
const char *gmd_sharing_cause(void);

/* Returns the same. If that is NULL, no sharing begins until gmd_sharing_end_replay. */
const char *gmd_sharing_begin_replay(void);
void gmd_sharing_end_replay(void);

#endif
