#include "cli/run/counter_sums.h"

#include "cli/base/message.h"
#include "common/common.h"
#include "common/units.h"
#include "counters/metrics/value.h"

static json_object *find_metric(json_object *counters, const char *name)
{
    GMD_EACH (metric, gmd_field(counters, "metrics"))
        if (gmd_field_is(metric, "name", name))
            return metric;
    return NULL;
}

void gmd_sum_counters(json_object **sum, json_object *counters)
{
    static const char *const counts[] = {"n_measured", "n_skipped_collectives", "n_skipped_graphs",
                                         "n_failed"};
    if (!counters)
        return;
    if (!*sum) {
        gmd_must(json_object_deep_copy(counters, sum, NULL) == 0 ? *sum : NULL);
        return;
    }

    for (size_t i = 0; i < GMD_COUNT(counts); i++)
        gmd_set_int(*sum, counts[i],
                    gmd_add(gmd_field_int(*sum, counts[i]), gmd_field_int(counters, counts[i])));
    if (gmd_field_int(counters, "passes") > gmd_field_int(*sum, "passes"))
        gmd_share(*sum, counters, "passes");
    if (gmd_field_true(*sum, "complete")) {
        gmd_share(*sum, counters, "complete");
        gmd_share(*sum, counters, "incomplete_reason");
    }
    GMD_EACH (metric, gmd_field(*sum, "metrics") ? gmd_field(counters, "metrics") : NULL)
        if (!find_metric(*sum, gmd_field_text(metric, "name", "")))
            gmd_append(gmd_field(*sum, "metrics"), json_object_get(metric));
}

static struct gmd_metric_value read_value(json_object *kernel, const char *name,
                                          enum gmd_rollup rollup)
{
    double value = gmd_field_real(gmd_field(kernel, "metrics"), name);
    double weight = gmd_field_real(gmd_field(kernel, "metric_weights"), name);

    if (rollup != GMD_ROLLUP_RATIO)
        return (struct gmd_metric_value){value, 1};
    return (struct gmd_metric_value){weight == 0 ? 0 : value * weight, weight};
}

static void set_real(json_object *object, const char *name, double value)
{
    gmd_set(object, name, isfinite(value) ? json_tokener_parse(gmd_format_real(value).text) : NULL);
}

void gmd_sum_metrics(json_object *sum, json_object *kernel, json_object *counters)
{
    int64_t n_before = GMD_MAX(gmd_field_int(sum, "n_measured"), 0);
    int64_t n_more = GMD_MAX(gmd_field_int(kernel, "n_measured"), 0);

    gmd_set_int(sum, "n_measured", gmd_add(n_before, n_more));
    if (n_more == 0) {
        if (n_before == 0)
            gmd_set(sum, "metrics", gmd_object_new());
        return;
    }

    /* A metric that only some of the processes measured comes out unknown. */
    json_object *values = gmd_object_new();
    json_object *weights = gmd_object_new();
    GMD_EACH (metric, gmd_field(counters, "metrics")) {
        const char *name = gmd_field_text(metric, "name", "");
        enum gmd_rollup rollup = GMD_ROLLUP_MIN;
        while (rollup != GMD_ROLLUP_SUM && !gmd_field_is(metric, "rollup", gmd_rollup_name(rollup)))
            rollup--;

        struct gmd_metric_value total = read_value(kernel, name, rollup);
        if (n_before > 0)
            gmd_metric_value_add(&total, read_value(sum, name, rollup), rollup);
        set_real(values, name, gmd_metric_value_get(total, rollup));
        if (rollup == GMD_ROLLUP_RATIO)
            set_real(weights, name, total.weight);
    }
    gmd_set(sum, "metrics", values);
    gmd_set(sum, "metric_weights", weights);
}
