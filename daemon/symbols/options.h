/* The symbolizer's bounds. The daemon uses the defaults; tests choose smaller ones. */
#ifndef GMD_DAEMON_SYMBOLS_OPTIONS_H
#define GMD_DAEMON_SYMBOLS_OPTIONS_H

#include "daemon/symbols/symbols.h"

struct gmd_symbolizer_options {
    const char *program; /* NULL for libexec/gpumemd-symbols in the executable's own tree. */
    uint64_t answer_ms;  /* A child that takes longer is ended, and the file skipped. */
    uint64_t idle_ms;    /* A child with nothing to do for this long is ended. */
    size_t max_user_files;
    size_t max_files;
};

struct gmd_symbolizer_options gmd_symbolizer_default_options(void);

int gmd_symbolizer_new_with(struct gmd_symbolizer **out, uv_loop_t *loop, struct gmd_quotas *quotas,
                            const struct gmd_symbolizer_callbacks *callbacks,
                            const struct gmd_symbolizer_options *options);

#endif
