/* Tells options.on_record of each record as it is applied. */
#ifndef GMD_MODEL_INGEST_EMIT_H
#define GMD_MODEL_INGEST_EMIT_H

#include "model/feed.h"
#include "model/walk.h"

/* Takes the members of a struct gmd_walk_record, and evaluates them only if someone listens. */
#define GMD_EMIT_RECORD(proc, ...)                                                                 \
    do {                                                                                           \
        const struct gmd_model_options *listener = &(proc)->model->options;                        \
        if (listener->on_record)                                                                   \
            listener->on_record(listener->context, (proc)->key,                                    \
                                &(struct gmd_walk_record){__VA_ARGS__});                           \
    } while (0)

#endif
