/* Turns the bytes of one kokkos-tools .mem_events file into events, in pieces of any size. */
#ifndef GMD_MEM_EVENTS_READER_H
#define GMD_MEM_EVENTS_READER_H

#include "model/ask.h"
#include "model/feed.h"
#include "model/walk.h"

#define GMD_MEM_EVENTS_SUFFIX ".mem_events"

struct gmd_mem_events_reader;

/* True if a file that starts with these bytes looks like one. */
bool gmd_mem_events_recognise(const uint8_t *data, size_t size_bytes);

/* The model is borrowed. The process's job will be "file:NAME". Returns 0 or -ENOMEM. */
int gmd_mem_events_reader_new(struct gmd_mem_events_reader **out, struct gmd_model *model,
                              const char *name);
void gmd_mem_events_reader_free(struct gmd_mem_events_reader *reader);

/* Returns 0, or -EBADMSG or -ENOMEM with the line and the cause in error. A failure is final. */
int gmd_mem_events_reader_feed(struct gmd_mem_events_reader *reader, const uint8_t *data,
                               size_t size_bytes, struct gmd_error *error);

/*
 * Call once, at the end of the file. Errors as above, or -ENODATA if the last line is cut: the rest
 * has then been read, and is marked incomplete.
 */
int gmd_mem_events_reader_finish(struct gmd_mem_events_reader *reader, struct gmd_error *error);

#endif
