/*
 * Turns the native addresses in stacks into names and lines. The files are read by a child
 * process, so a slow or crafted binary never holds up or harms the loop. Loop thread only.
 */
#ifndef GMD_DAEMON_SYMBOLS_SYMBOLS_H
#define GMD_DAEMON_SYMBOLS_SYMBOLS_H

#include <stdbool.h>
#include <uv.h>

#include "daemon/core/quota.h"
#include "proto/capture.pb-c.h"

struct gmd_symbolizer;

struct gmd_symbolizer_callbacks {
    void (*on_symbols)(void *context, uint32_t key, Gmd__Symbols *symbols);
    /* gmd_symbolizer_is_busy has turned false for the process. */
    void (*on_idle)(void *context, uint32_t key);
    void *context;
};

/* The quotas are borrowed until the loop has freed the symbolizer. */
int gmd_symbolizer_new(struct gmd_symbolizer **out, uv_loop_t *loop, struct gmd_quotas *quotas,
                       const struct gmd_symbolizer_callbacks *callbacks);

/* Ends the child and calls back no more. The loop must run on to free it. Accepts NULL. */
void gmd_symbolizer_close(struct gmd_symbolizer *symbolizer);

/* Takes note of a definition that the model has accepted. Repeats do no harm. */
void gmd_symbolizer_define(struct gmd_symbolizer *symbolizer, uint32_t key, uint32_t uid,
                           const Gmd__Definition *definition);

/* Takes over fd, which came from the job and may be anything. */
void gmd_symbolizer_add_file(struct gmd_symbolizer *symbolizer, uint32_t key, uint32_t module,
                             int fd);

/* The process has ended: finishes its pending addresses, then lets go of its files. */
void gmd_symbolizer_release(struct gmd_symbolizer *symbolizer, uint32_t key);

bool gmd_symbolizer_is_busy(const struct gmd_symbolizer *symbolizer, uint32_t key);

#endif
