/*
 * The model to and from captures: reading a file, dumping a process, and saving an ended one. All
 * of it runs on the thread that feeds the model. The parts of a dump, below, each return 0, -ENOMEM
 * or what emit returned.
 */
#ifndef GMD_MODEL_CAPTURE_CAPTURE_H
#define GMD_MODEL_CAPTURE_CAPTURE_H

#include "model/state/proc.h"
#include "proto/frame.h"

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
/* After the definitions of work. */
int gmd_dump_counters(const struct gmd_dump *dump);

int gmd_dump_checkpoints(const struct gmd_dump *dump);

/* Has the reader tell of each event once it is applied. watch returns 0 or -ENOMEM. */
typedef int gmd_watch_fn(void *context, const Gmd__Event *event, const struct gmd_frame *frame);
void gmd_capture_reader_watch(struct gmd_capture_reader *reader, gmd_watch_fn *watch,
                              void *context);

/* Appends state, a whole capture, as the summary of a file, then the Trailer. */
int gmd_summary_write(const struct gmd_buffer *state, const Gmd__Event *trailer, uint64_t offset,
                      struct gmd_buffer *out);

#endif
