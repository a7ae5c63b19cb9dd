/* Runs gpumemd-symbols: started at the first request, ended when it fails or is idle. */
#ifndef GMD_DAEMON_SYMBOLS_WORKER_H
#define GMD_DAEMON_SYMBOLS_WORKER_H

#include "daemon/symbols/options.h"
#include "daemon/symbols/request.h"

struct gmd_worker;

/*
 * status is 0 with the symbols, which last for the call; -ETIMEDOUT; -EPIPE if a fresh child died
 * or sent a bad frame; or -EAGAIN if a used one did, so that earlier files may be to blame.
 */
typedef void gmd_worker_fn(void *context, int status, Gmd__Symbols *symbols);

int gmd_worker_new(struct gmd_worker **out, uv_loop_t *loop,
                   const struct gmd_symbolizer_options *options, gmd_worker_fn *on_answer,
                   void *context);

/* Calls back no more. The loop must run on to free it. */
void gmd_worker_close(struct gmd_worker *worker);

/* One request at a time. Returns 0 and calls back later, or the reason why no child can run. */
int gmd_worker_ask(struct gmd_worker *worker, const struct gmd_symbols_request *request, int fd);

const char *gmd_worker_program(const struct gmd_worker *worker);

#endif
