/* The limits that a job's variables ask for, ours and HAMi's. Every part reads them through this.
 */
#ifndef GMD_LIMIT_SETTINGS_H
#define GMD_LIMIT_SETTINGS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define GMD_MEMORY_LIMIT_VARIABLE "GPUMEM_MEMORY_LIMIT"
#define GMD_SM_LIMIT_VARIABLE "GPUMEM_SM_LIMIT"

#define GMD_MEMORY_LIMIT_EXPECTED "a size such as 512M or 1.5G"
#define GMD_SM_LIMIT_EXPECTED "a whole percentage from 0 to 100"

#define GMD_TERMS_ROWS 257U
#define GMD_LIMIT_ERROR_BYTES 256U

/* Row 0 is for every GPU, and row N + 1 for CUDA's ordinal N. 0 means no limit. */
struct gmd_asked_limits {
    size_t n_rows; /* The rest are 0. */
    uint64_t memory_bytes[GMD_TERMS_ROWS];
    uint32_t sm_percent[GMD_TERMS_ROWS];
};

struct gmd_limit_settings {
    struct gmd_asked_limits job; /* For the processes of a `run` together, or else for this one. */
    struct gmd_asked_limits shared; /* For all that have the same shared_key. */
    /* HAMi's as written: row N + 1 is for the container's GPU N, and replaces row 0 there. */
    struct gmd_asked_limits hami;
    uint64_t shared_key; /* Of the cache's name and the mount namespace; 0 with no cache. */
    bool is_default_cache;
    int log_level; /* LIBCUDA_LOG_LEVEL, or -1. */
};

/* The lower of two limits, where 0 is none. */
static inline uint64_t gmd_lower_limit(uint64_t a, uint64_t b)
{
    return a == 0 || (b != 0 && b < a) ? b : a;
}

/* Both take "none" for 0, and return 0 or a negative errno. 100 percent is no limit, so gives 0. */
__attribute__((warn_unused_result)) int gmd_parse_memory_limit(uint64_t *out_bytes,
                                                               const char *text);
__attribute__((warn_unused_result)) int gmd_parse_sm_limit(uint32_t *out_percent, const char *text);

/* True if HAMi's own library is in this process, and so acts on its variables itself. */
bool gmd_hami_is_loaded(void);

/* Returns 0, or -EINVAL with no limit in *out and the variable, its value and the cause in error.
 */
__attribute__((warn_unused_result)) int
gmd_limit_settings_read(struct gmd_limit_settings *out, char *const *environment, bool with_hami,
                        char error[static GMD_LIMIT_ERROR_BYTES]);

/* HAMi's limit for the container's GPU of that number, whether CUDA sees it or not. */
uint64_t gmd_hami_memory_bytes(const struct gmd_limit_settings *settings, int number);

/* The lowest that applies to an ordinal; with -1, to every GPU. */
uint64_t gmd_asked_memory_bytes(const struct gmd_asked_limits *asked, int ordinal);
uint64_t gmd_limit_settings_memory_bytes(const struct gmd_limit_settings *settings, int ordinal);
uint32_t gmd_limit_settings_sm_percent(const struct gmd_limit_settings *settings, int ordinal);

#endif
