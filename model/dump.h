/* The parts of gmd_model_dump_process. Each returns 0, -ENOMEM or what emit returned. */
#ifndef GMD_MODEL_DUMP_H
#define GMD_MODEL_DUMP_H

#include "model/proc.h"

struct gmd_dump {
    const struct gmd_proc *proc;
    uint64_t now_ns;
    gmd_event_fn *emit;
    void *context;
};

/* Fills in the event's time and key, and emits it. */
int gmd_dump_emit(const struct gmd_dump *dump, Gmd__Event *event);
int gmd_dump_report(const struct gmd_dump *dump, Gmd__Report *report);

int gmd_dump_launches(const struct gmd_dump *dump);
int gmd_dump_checkpoints(const struct gmd_dump *dump);

/* Generated messages have no const, though packing changes nothing. NULL becomes empty. */
static inline char *gmd_dump_text(const char *text)
{
    return (char *)(text ? text : protobuf_c_empty_string);
}

#endif
