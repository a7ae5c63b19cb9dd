/*
 * Everything that is sent once and then named by id. Definitions are kept as wire frames, so that
 * each new connection can be sent them all again. Any thread; takes only its own lock.
 */
#ifndef GMD_INJECTOR_BASE_DICTIONARY_H
#define GMD_INJECTOR_BASE_DICTIONARY_H

#include <stdbool.h>

#include "common/buffer.h"
#include "proto/report.pb-c.h"

/* Gives the definition the next id of its kind and returns it; 0 if there is no room. */
uint32_t gmd_dictionary_define(Gmd__Definition *definition);

/* Returns the id of the text, which may hold any bytes and is defined at first sight; or 0. */
uint32_t gmd_dictionary_text(const char *text);

/* Appends the frames from *cursor_bytes on, and moves the cursor. Returns 0 or -ENOMEM. */
int gmd_dictionary_copy(struct gmd_buffer *out, size_t *cursor_bytes);

#endif
