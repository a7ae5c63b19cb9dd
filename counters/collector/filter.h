/* Which kernels to measure, by name. Any thread. */
#ifndef GMD_COUNTERS_COLLECTOR_FILTER_H
#define GMD_COUNTERS_COLLECTOR_FILTER_H

#include <pthread.h>
#include <regex.h>
#include <stdbool.h>

#include "common/map.h"
#include "counters/metrics/catalogue.h"

enum gmd_filter_verdict {
    GMD_VERDICT_UNWANTED = 1,
    GMD_VERDICT_UNWANTED_COLLECTIVE,
    GMD_VERDICT_COLLECTIVE, /* Wanted, but it waits for other GPUs, which would not replay. */
    GMD_VERDICT_WANTED,
};

struct gmd_filter {
    pthread_mutex_t lock;
    bool has_pattern;
    regex_t pattern;
    struct gmd_map verdicts; /* By the name's hash. */
};

/*
 * pattern is an extended regular expression, or NULL or empty for every kernel. Returns 0 or
 * -EINVAL; either way gmd_filter_deinit may follow.
 */
__attribute__((warn_unused_result)) int
gmd_filter_init(struct gmd_filter *filter, const char *pattern, struct gmd_error *error);
void gmd_filter_deinit(struct gmd_filter *filter);

/* The pattern may match anywhere in the symbol, mangled or demangled. */
enum gmd_filter_verdict gmd_filter_judge(struct gmd_filter *filter, const char *symbol);

/* A copy to free, which is the symbol itself if it cannot be demangled. NULL if out of memory. */
char *gmd_filter_readable_name(const char *symbol);

#endif
