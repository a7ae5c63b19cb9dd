/* Turns the bytes of one capture file into events, in pieces of any size. */
#ifndef GMD_CAPTURE_READER_H
#define GMD_CAPTURE_READER_H

#include "model/ask.h"
#include "model/feed.h"
#include "model/walk.h"

struct gmd_capture_reader;

/* The model is borrowed and must outlive the reader. */
int gmd_capture_reader_new(struct gmd_capture_reader **out, struct gmd_model *model);
void gmd_capture_reader_free(struct gmd_capture_reader *reader);

/*
 * Returns 0, or with error filled in: -EPROTO (no capture), -EPROTONOSUPPORT (a newer format),
 * -EBADMSG (damaged, at the offset that error gives) or -ENOMEM. What came before stays applied.
 */
int gmd_capture_reader_feed(struct gmd_capture_reader *reader, const uint8_t *data,
                            size_t size_bytes, struct gmd_error *error);

/*
 * Call at the end of the file, or after -EBADMSG. Returns 0 if the capture was whole. Else marks
 * the model's figures incomplete and returns -ENODATA, with error saying where it was cut.
 */
int gmd_capture_reader_finish(struct gmd_capture_reader *reader, struct gmd_error *error);

#endif
