/*
 * This folder goes from the names of metrics that a user asks for to what CUPTI has to collect, and
 * back to their values. It needs only glibc. An object is for one thread at a time.
 */
#ifndef GMD_COUNTERS_METRICS_METRICS_H
#define GMD_COUNTERS_METRICS_METRICS_H

#include "counters/metrics/native.h"

#define GMD_METRIC_MAX_TERMS 6U

struct gmd_metric_sum {
    size_t n_terms;
    struct {
        double factor;
        size_t input;
    } terms[GMD_METRIC_MAX_TERMS];
};

struct gmd_metric {
    char name[GMD_METRIC_NAME_BYTES]; /* As it was asked for. */
    const char *unit;                 /* A literal; see struct gmd_metric_facts. */
    enum gmd_rollup rollup;
    struct gmd_metric_sum top;
    struct gmd_metric_sum bottom; /* Only a ratio has one. */
    bool top_is_ratio;            /* CUPTI has divided by bottom already. */
    double whole;                 /* What one of CUPTI's hit rates cannot pass; else 0. */
};

struct gmd_metric_plan {
    struct gmd_metric *metrics; /* In the order asked for, with presets spelt out and no repeats. */
    size_t n_metrics;
    const char **inputs; /* CUPTI's own metrics, which the formulas read. */
    size_t n_inputs;
    size_t inputs_capacity;
    double *input_values; /* Scratch. */
    uint8_t *config_image;
    size_t config_image_bytes;
    size_t n_passes;
};

/*
 * names is a list with commas. A catalogue serves one plan. With none, only the names that are not
 * CUPTI's are checked, and nothing but the names is filled in. Returns 0, -EINVAL for a list that
 * is wrong, -ENOMEM, or -EIO if CUPTI fails.
 */
__attribute__((warn_unused_result)) int gmd_metric_plan_new(struct gmd_metric_plan **out,
                                                            struct gmd_catalogue *catalogue,
                                                            const char *names,
                                                            struct gmd_error *error);
/* The same with no passes worked out, so that the catalogue can serve again. */
__attribute__((warn_unused_result)) int gmd_metric_plan_sketch(struct gmd_metric_plan **out,
                                                               struct gmd_catalogue *catalogue,
                                                               const char *names,
                                                               struct gmd_error *error);
void gmd_metric_plan_free(struct gmd_metric_plan *plan);

/* One launch's value, from those of its plan's inputs. */
struct gmd_metric_value gmd_metric_compute(const struct gmd_metric *metric, const double *inputs);

/* Reads one range of a decoded counter data image into n_metrics values. Returns 0 or -EIO. */
__attribute__((warn_unused_result)) int gmd_metric_plan_evaluate(const struct gmd_metric_plan *plan,
                                                                 struct gmd_catalogue *catalogue,
                                                                 const uint8_t *image,
                                                                 size_t image_bytes, size_t range,
                                                                 struct gmd_metric_value *out);

#endif
