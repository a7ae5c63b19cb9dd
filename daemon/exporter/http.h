/*
 * Serves /metrics from a thread of its own, which does all the reading, compressing and writing.
 * No client can therefore hold up the loop.
 */
#ifndef GMD_DAEMON_EXPORTER_HTTP_H
#define GMD_DAEMON_EXPORTER_HTTP_H

#include <stdbool.h>

#include "common/buffer.h"

struct gmd_http;

/*
 * Called on the server's thread. Lends a page until the next call, and says whether it is another
 * than the last. Returns 0, -ENOMEM or -ESHUTDOWN.
 */
typedef int gmd_page_fn(void *context, const struct gmd_buffer **page, bool *is_new);

/* Takes over the listening socket, unless it fails. Returns 0 or a negative errno. */
__attribute__((warn_unused_result)) int gmd_http_start(struct gmd_http **out, int fd,
                                                       gmd_page_fn *get_page, void *context);

/* Closes every connection and joins the thread, so get_page must no longer block. */
void gmd_http_stop(struct gmd_http *http);

#endif
