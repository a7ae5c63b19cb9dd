/*
 * The parameters of CUPTI's host API. Its own header is for C++ only, and is missing before CUDA
 * 12.6. Each struct is passed with size_bytes set to the end of its last field.
 */
#ifndef GMD_COUNTERS_METRICS_CUPTI_ABI_H
#define GMD_COUNTERS_METRICS_CUPTI_ABI_H

#include <stddef.h>
#include <stdint.h>

#define GMD_HOST_PARAMS_HEAD                                                                       \
    size_t size_bytes;                                                                             \
    void *reserved

enum gmd_metric_type {
    GMD_METRIC_COUNTER,
    GMD_METRIC_RATIO,
    GMD_METRIC_THROUGHPUT
};
#define GMD_N_METRIC_TYPES 3

/* Of cuptiProfilerInitialize and cuptiDeviceGetChipName, which need the driver. */
struct gmd_profiler_initialize {
    GMD_HOST_PARAMS_HEAD;
};

struct gmd_device_chip {
    GMD_HOST_PARAMS_HEAD;
    size_t device;
    const char *chip;
};

struct gmd_host_initialize {
    GMD_HOST_PARAMS_HEAD;
    int profiler_type; /* 0: the range profiler. */
    const char *chip;
    const uint8_t *availability;
    void *host;
};

struct gmd_host_deinitialize {
    GMD_HOST_PARAMS_HEAD;
    void *host;
};

struct gmd_host_chips {
    GMD_HOST_PARAMS_HEAD;
    size_t n_chips;
    const char *const *chips;
};

struct gmd_host_base_metrics {
    GMD_HOST_PARAMS_HEAD;
    void *host;
    enum gmd_metric_type type;
    const char *const *names;
    size_t n_names;
};

struct gmd_host_suffixes {
    GMD_HOST_PARAMS_HEAD;
    void *host;
    enum gmd_metric_type type;
    const char *name;
    size_t n_suffixes;
    const char *const *suffixes;
};

struct gmd_host_properties {
    GMD_HOST_PARAMS_HEAD;
    void *host;
    const char *name;
    const char *description;
    const char *hardware_unit;
    const char *dimension;
    enum gmd_metric_type type;
};

struct gmd_host_add_metrics {
    GMD_HOST_PARAMS_HEAD;
    void *host;
    const char *const *names;
    size_t n_names;
};

struct gmd_host_image_size {
    GMD_HOST_PARAMS_HEAD;
    void *host;
    size_t image_bytes;
};

struct gmd_host_image {
    GMD_HOST_PARAMS_HEAD;
    void *host;
    size_t image_bytes;
    uint8_t *image;
};

struct gmd_host_passes {
    GMD_HOST_PARAMS_HEAD;
    size_t image_bytes;
    const uint8_t *image;
    size_t n_passes;
};

struct gmd_host_evaluate {
    GMD_HOST_PARAMS_HEAD;
    void *host;
    const uint8_t *image;
    size_t image_bytes;
    size_t range;
    const char *const *names;
    size_t n_names;
    double *values;
};

/* Each function is cuptiProfilerHostNAME, takes a struct gmd_host_PARAMS, and gives 0 for success.
 */
#define GMD_HOST_FUNCTIONS(X)                                                                      \
    X(Initialize, initialize)                                                                      \
    X(Deinitialize, deinitialize)                                                                  \
    X(GetSupportedChips, chips)                                                                    \
    X(GetBaseMetrics, base_metrics)                                                                \
    X(GetSubMetrics, suffixes)                                                                     \
    X(GetMetricProperties, properties)                                                             \
    X(ConfigAddMetrics, add_metrics)                                                               \
    X(GetConfigImageSize, image_size)                                                              \
    X(GetConfigImage, image)                                                                       \
    X(GetNumOfPasses, passes)                                                                      \
    X(EvaluateToGpuValues, evaluate)

#endif
