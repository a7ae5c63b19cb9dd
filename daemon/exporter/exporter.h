/* Hands pages of metrics from the loop, which writes them, to the HTTP server's thread. */
#ifndef GMD_EXPORTER_H
#define GMD_EXPORTER_H

#include "model/ask.h"
#include "model/feed.h"
#include "model/walk.h"

struct gmd_daemon;
struct gmd_exporter;

/* Starts serving, unless metrics_listen is off. After a failure the process must exit. */
__attribute__((warn_unused_result)) int gmd_exporter_start(struct gmd_daemon *daemon,
                                                           struct gmd_error *error);

/* Stops serving at once. The memory is freed when the loop next runs. Safe to repeat. */
void gmd_exporter_close(struct gmd_daemon *daemon);

#endif
