#include "counters/metrics/metrics.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/common.h"
#include "counters/metrics/derived.h"
#include "counters/metrics/nearest.h"
#include "proto/proto.h"

#define BLANKS " \t\n"
#define PLUS " + "
#define HIT_RATE_NOISE 0.05

struct builder {
    struct gmd_metric_plan *plan;
    size_t metrics_capacity;
    struct gmd_catalogue *catalogue;
    struct gmd_error *error;
};

static int add_term(struct gmd_metric_plan *plan, struct gmd_metric_sum *sum, double factor,
                    const char *input)
{
    size_t i = 0;
    while (i < plan->n_inputs && strcmp(plan->inputs[i], input) != 0)
        i++;
    if (i == plan->n_inputs) {
        if (gmd_array_reserve(&plan->inputs, &plan->inputs_capacity, i + 1, sizeof(char *)) < 0 ||
            !(plan->inputs[i] = strdup(input)))
            return -ENOMEM;
        plan->n_inputs++;
    }
    sum->terms[sum->n_terms].factor = factor;
    sum->terms[sum->n_terms++].input = i;
    return 0;
}

/*
 * Takes the first of the term's alternatives that the chip has. Returns 1, 0 if that is the empty
 * one, or -ENOENT.
 */
static int resolve_term(struct gmd_native *out, struct gmd_catalogue *catalogue, const char *term)
{
    for (;; term++) {
        char name[GMD_METRIC_NAME_BYTES];
        size_t length = strcspn(term, "| ");
        if (length == 0)
            return 0;
        snprintf(name, sizeof(name), "%.*s", (int)length, term);
        if (gmd_native_resolve(out, catalogue, name))
            return 1;
        term += length;
        if (*term != '|')
            return -ENOENT;
    }
}

/* Leaves the last term in *native. Returns 0, -ENOENT if the chip lacks a term, or -ENOMEM. */
static int add_sum(struct builder *builder, struct gmd_metric_sum *sum, const char *formula,
                   struct gmd_native *native)
{
    for (const char *term = formula; sum->n_terms < GMD_METRIC_MAX_TERMS; term += strlen(PLUS)) {
        bool has_factor = term[strcspn(term, "* ")] == '*';
        double factor = has_factor ? strtod(term, NULL) : 1;

        int r = resolve_term(native, builder->catalogue, has_factor ? strchr(term, '*') + 1 : term);
        if (r > 0)
            r = add_term(builder->plan, sum, factor, native->name);
        if (r < 0 || !(term = strstr(term, PLUS)))
            return r;
    }
    return -ENOENT;
}

static int add_formula(struct builder *builder, struct gmd_metric *metric,
                       const struct gmd_derived *formula)
{
    struct gmd_native native = {.unit = ""};

    int r = add_sum(builder, &metric->top, formula->top, &native);
    if (r < 0)
        return r;
    metric->unit = formula->unit ? formula->unit : native.unit;
    metric->rollup = formula->bottom ? GMD_ROLLUP_RATIO : native.rollup;
    if (formula->bottom)
        return add_sum(builder, &metric->bottom, formula->bottom, &native);
    metric->top_is_ratio = native.rollup == GMD_ROLLUP_RATIO;
    if (strstr(native.name, "_hit_rate."))
        metric->whole = strstr(native.name, ".pct") ? 100 : 1;
    return metric->top_is_ratio ? add_term(builder->plan, &metric->bottom, 1, native.weight) : 0;
}

static int add_metric(struct builder *builder, const char *name)
{
    struct gmd_metric_plan *plan = builder->plan;
    const struct gmd_derived *derived = gmd_derived_find(name);

    for (size_t i = 0; i < plan->n_metrics; i++)
        if (strcmp(plan->metrics[i].name, name) == 0)
            return 0;
    if (!derived && (!strstr(name, "__") || strpbrk(name, "*|" BLANKS)))
        return gmd_metric_refuse(builder->catalogue, name, builder->error);
    if (plan->n_metrics == GMD_METRICS_MAX)
        return GMD_FAIL(builder->error, -EINVAL, "one run takes at most %u metrics",
                        GMD_METRICS_MAX);
    if (gmd_array_reserve(&plan->metrics, &builder->metrics_capacity, plan->n_metrics + 1,
                          sizeof(*plan->metrics)) < 0)
        return -ENOMEM;

    struct gmd_metric *metric = &plan->metrics[plan->n_metrics++];
    *metric = (struct gmd_metric){.unit = ""};
    snprintf(metric->name, sizeof(metric->name), "%s", name);
    if (!builder->catalogue)
        return 0;

    int r = add_formula(builder, metric, derived ? derived : &(struct gmd_derived){.top = name});
    if (r == -ENOENT && derived)
        return GMD_FAIL(builder->error, -EINVAL, "%s lacks the counters for %s",
                        gmd_catalogue_chip(builder->catalogue), name);
    return r == -ENOENT ? gmd_metric_refuse(builder->catalogue, name, builder->error) : r;
}

/* NOLINTNEXTLINE(misc-no-recursion): a preset holds no preset. */
static int add_list(struct builder *builder, const char *names)
{
    int r = 0;

    while (r == 0 && *(names += strspn(names, "," BLANKS))) {
        char name[GMD_METRIC_NAME_BYTES];
        size_t length = strcspn(names, ",");

        while (strchr(BLANKS, names[length - 1]))
            length--;
        if (length >= sizeof(name))
            return GMD_FAIL(builder->error, -EINVAL, "'%.40s...' is too long to be a metric's name",
                            names);
        snprintf(name, sizeof(name), "%.*s", (int)length, names);
        const struct gmd_preset *preset = gmd_preset_find(name);
        r = preset ? add_list(builder, preset->members) : add_metric(builder, name);
        names += length;
    }
    return r;
}

static struct gmd_name_list inputs_of(const struct gmd_metric_plan *plan)
{
    return (struct gmd_name_list){plan->inputs, plan->n_inputs};
}

int gmd_metric_plan_sketch(struct gmd_metric_plan **out, struct gmd_catalogue *catalogue,
                           const char *names, struct gmd_error *error)
{
    struct gmd_metric_plan *plan = calloc(1, sizeof(*plan));

    int r = plan ? add_list(&(struct builder){plan, 0, catalogue, error}, names) : -ENOMEM;
    if (r == 0 && plan->n_metrics == 0)
        r = GMD_FAIL(error, -EINVAL, "no metric is named; 'gpumemctl metrics' lists them");
    if (r == 0 && !(plan->input_values = calloc(plan->n_inputs + 1, sizeof(double))))
        r = -ENOMEM;
    if (r < 0) {
        gmd_metric_plan_free(plan);
        return r == -ENOMEM ? GMD_FAIL(error, r, "out of memory") : r;
    }
    *out = plan;
    return 0;
}

int gmd_metric_plan_new(struct gmd_metric_plan **out, struct gmd_catalogue *catalogue,
                        const char *names, struct gmd_error *error)
{
    struct gmd_metric_plan *plan = NULL;

    int r = gmd_metric_plan_sketch(&plan, catalogue, names, error);
    if (plan && catalogue)
        r = gmd_catalogue_configure(catalogue, inputs_of(plan), &plan->config_image,
                                    &plan->config_image_bytes, &plan->n_passes, error);
    if (r < 0)
        gmd_metric_plan_free(plan);
    else
        *out = plan;
    return r;
}

void gmd_metric_plan_free(struct gmd_metric_plan *plan)
{
    if (!plan)
        return;

    for (size_t i = 0; i < plan->n_inputs; i++)
        free((char *)plan->inputs[i]);
    free(plan->inputs);
    free(plan->input_values);
    free(plan->metrics);
    free(plan->config_image);
    free(plan);
}

static double sum_up(const struct gmd_metric_sum *sum, const double *inputs)
{
    double total = 0;
    for (size_t i = 0; i < sum->n_terms; i++)
        total += sum->terms[i].factor * inputs[sum->terms[i].input];
    return total;
}

struct gmd_metric_value gmd_metric_compute(const struct gmd_metric *metric, const double *inputs)
{
    double top = sum_up(&metric->top, inputs);
    if (metric->rollup != GMD_ROLLUP_RATIO)
        return (struct gmd_metric_value){top, 1};

    /* Hits and lookups may come from different passes. Far over the whole, they say nothing. */
    if (metric->whole > 0 && top > metric->whole)
        top = top > metric->whole * (1 + HIT_RATE_NOISE) ? NAN : metric->whole;

    /* With nothing to divide by, CUPTI's ratio may be NAN, which must not spoil the others. */
    double bottom = sum_up(&metric->bottom, inputs);
    if (metric->top_is_ratio)
        top = bottom == 0 ? 0 : top * bottom;
    return (struct gmd_metric_value){top, bottom};
}

int gmd_metric_plan_evaluate(const struct gmd_metric_plan *plan, struct gmd_catalogue *catalogue,
                             const uint8_t *image, size_t image_bytes, size_t range,
                             struct gmd_metric_value *out)
{
    int r = gmd_catalogue_evaluate(catalogue, inputs_of(plan), image, image_bytes, range,
                                   plan->input_values);
    for (size_t i = 0; r == 0 && i < plan->n_metrics; i++)
        out[i] = gmd_metric_compute(&plan->metrics[i], plan->input_values);
    return r;
}
