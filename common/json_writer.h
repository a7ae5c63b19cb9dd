/*
 * Streams strict JSON into a buffer. Each value takes its key, or NULL inside a list. A failure
 * sticks, so only the last step needs a check.
 */
#ifndef GMD_COMMON_JSON_WRITER_H
#define GMD_COMMON_JSON_WRITER_H

#include <stdbool.h>

#include "common/buffer.h"

struct gmd_writer {
    struct gmd_buffer *out; /* Borrowed. */
    bool needs_comma;
    size_t max_bytes; /* Of the buffer, roughly. */
    int error;        /* 0, -ENOMEM, or -EFBIG past max_bytes. */
};

/* bracket is one of {, [, } and ]. */
void gmd_writer_open(struct gmd_writer *writer, const char *key, char bracket);
void gmd_writer_close(struct gmd_writer *writer, char bracket);

void gmd_writer_null(struct gmd_writer *writer, const char *key);
void gmd_writer_bool(struct gmd_writer *writer, const char *key, bool value);
void gmd_writer_uint(struct gmd_writer *writer, const char *key, uint64_t value);
void gmd_writer_int(struct gmd_writer *writer, const char *key, int64_t value);
void gmd_writer_seconds(struct gmd_writer *writer, const char *key, uint64_t ns);

/* These write null for what is not known, negative, or NULL. */
void gmd_writer_known(struct gmd_writer *writer, const char *key, bool known, uint64_t value);
void gmd_writer_figure(struct gmd_writer *writer, const char *key, int64_t value);
void gmd_writer_text(struct gmd_writer *writer, const char *key, const char *text);
void gmd_writer_real(struct gmd_writer *writer, const char *key,
                     double value); /* May be negative. */

/* Adds values or members that another writer made. */
void gmd_writer_splice(struct gmd_writer *writer, const struct gmd_buffer *json);

#endif
