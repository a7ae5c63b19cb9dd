/* Walking the model's records. On the thread that feeds it. */
#ifndef GMD_MODEL_WALK_H
#define GMD_MODEL_WALK_H

#include <stdbool.h>

#include "proto/capture.pb-c.h"

struct gmd_model;

/* Returns 0 to go on, or a negative errno to stop with. */
typedef int gmd_event_fn(void *context, const Gmd__Event *event);

/*
 * Emits events, each small enough for a frame, that give another model this process as it is now,
 * with its out-of-memory reports. Live events may follow them. The size does not grow with run
 * time.
 */
int gmd_model_dump_process(const struct gmd_model *model, uint32_t key, uint64_t now_ns,
                           gmd_event_fn *emit, void *context);

/* For an Event's n_job_processes. */
uint64_t gmd_model_job_size(const struct gmd_model *model, uint32_t key);

/* Walks the keys of all processes, ended ones too: start with 0; returns 0 after the last. */
uint32_t gmd_model_next_key(const struct gmd_model *model, uint32_t key);

#endif
