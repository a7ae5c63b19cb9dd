/*
 * The parameters of CUPTI's range profiler. Headers before CUDA 12.6.2 lack them, and one binary
 * serves every release, so they are declared here. tests/counters/test_range_abi.c compares them
 * with NVIDIA's.
 */
#ifndef GMD_COUNTERS_COLLECTOR_CUPTI_ABI_H
#define GMD_COUNTERS_COLLECTOR_CUPTI_ABI_H

#include <cupti.h>
#include <stddef.h>
#include <stdint.h>

#define GMD_RANGE_AUTO 1
#define GMD_REPLAY_KERNEL 2
#define GMD_ATTRIBUTE_MPS_ENABLED ((CUdevice_attribute)133)

struct gmd_range_head {
    size_t size_bytes; /* To the end of the last field, without padding. */
    void *unused;
};

/* The head of a struct gmd_range_TYPE, whose last field is named. */
#define GMD_RANGE_HEAD(type, last)                                                                 \
    .head.size_bytes =                                                                             \
        offsetof(struct gmd_range_##type, last) + sizeof(((struct gmd_range_##type *)0)->last)

struct gmd_range_chip {
    struct gmd_range_head head;
    size_t device;
    const char *name;
};

struct gmd_range_availability {
    struct gmd_range_head head;
    CUcontext context;
    size_t image_bytes;
    uint8_t *image; /* NULL asks for the size. */
};

struct gmd_range_enable {
    struct gmd_range_head head;
    CUcontext context;
    void *profiler;
};

struct gmd_range_plain {
    struct gmd_range_head head;
    void *profiler;
};

struct gmd_range_size {
    struct gmd_range_head head;
    void *profiler;
    const char **metrics;
    size_t n_metrics;
    size_t max_ranges;
    uint32_t max_nodes;
    size_t image_bytes;
};

struct gmd_range_clear {
    struct gmd_range_head head;
    void *profiler;
    size_t image_bytes;
    uint8_t *image;
};

struct gmd_range_config {
    struct gmd_range_head head;
    void *profiler;
    size_t config_bytes;
    const uint8_t *config;
    size_t image_bytes;
    uint8_t *image;
    int range_mode;
    int replay_mode;
    size_t max_ranges_per_pass;
    uint16_t n_levels;
    uint16_t min_level;
    size_t pass;
    uint16_t level;
};

struct gmd_range_stop {
    struct gmd_range_head head;
    void *profiler;
    size_t pass;
    size_t level;
    uint8_t has_all_passes;
};

struct gmd_range_decode {
    struct gmd_range_head head;
    void *profiler;
    size_t n_dropped;
};

struct gmd_range_count {
    struct gmd_range_head head;
    const uint8_t *image;
    size_t image_bytes;
    size_t n_ranges;
};

/* Our name, CUPTI's name, and the struct that it takes. */
#define GMD_RANGE_FUNCTIONS(X)                                                                     \
    X(enable, cuptiRangeProfilerEnable, enable)                                                    \
    X(disable, cuptiRangeProfilerDisable, plain)                                                   \
    X(size_image, cuptiRangeProfilerGetCounterDataSize, size)                                      \
    X(clear_image, cuptiRangeProfilerCounterDataImageInitialize, clear)                            \
    X(configure, cuptiRangeProfilerSetConfig, config)                                              \
    X(start, cuptiRangeProfilerStart, plain)                                                       \
    X(stop, cuptiRangeProfilerStop, stop)                                                          \
    X(decode, cuptiRangeProfilerDecodeData, decode)                                                \
    X(count_ranges, cuptiRangeProfilerGetCounterDataInfo, count)                                   \
    X(initialize, cuptiProfilerInitialize, head)                                                   \
    X(name_chip, cuptiDeviceGetChipName, chip)                                                     \
    X(find_available, cuptiProfilerGetCounterAvailability, availability)

#endif
