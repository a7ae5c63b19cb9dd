/*
 * One page of metrics, from one moment of the model. Anybody may fetch it, so it holds only what
 * every local user may see. Loop thread only.
 */
#ifndef GMD_DAEMON_EXPORTER_SCRAPE_H
#define GMD_DAEMON_EXPORTER_SCRAPE_H

#include "common/buffer.h"
#include "daemon/core/config.h"
#include "daemon/exporter/exporter.h"

/* Appends the page to out. started_ns is the daemon's. Returns 0 or -ENOMEM. */
__attribute__((warn_unused_result)) int gmd_scrape_write(const struct gmd_metric_sources *sources,
                                                         uint64_t started_ns, uint64_t now_ns,
                                                         struct gmd_buffer *out);

#endif
