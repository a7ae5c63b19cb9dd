/* What the process says about itself at the start of each connection. */
#ifndef GMD_INJECTOR_STREAM_HELLO_H
#define GMD_INJECTOR_STREAM_HELLO_H

#include <stdbool.h>

#include "common/buffer.h"

/* Reads the environment and the command line. untraced_reason may be NULL. */
void gmd_hello_init(const char *untraced_reason);

/* Returns 0 or a negative errno. */
int gmd_hello_encode(struct gmd_buffer *out, bool is_resumed);

#endif
