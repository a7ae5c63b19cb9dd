#include "counters/metrics/native.h"

#include <stdio.h>
#include <string.h>

#include "common/common.h"

#define DURATION "gpu__time_duration.sum"

/*
 * CUPTI does not say what a ratio divides by, but its name does. The first row whose mark is in the
 * name counts. A stem with no "__" belongs to the ratio's own unit.
 */
static const struct denominator {
    const char *mark;
    const char *stem;
    bool is_qualified; /* What follows the mark, up to any "_hit_rate", follows the stem too. */
} denominators[] = {
    {"_per_inst_executed", "inst_executed", false},
    {"_per_inst_issued", "inst_issued", false},
    {"_per_issue_active", "issue_active", false},
    {"_per_warp_active", "warps_active", false},
    {"_per_warp", "warps_launched", false},
    {"_average_warp_latency", "warps_launched", false},
    {"_branch_targets_", "sass_branch_targets", false},
    {"_t_sectors_per_request", "l1tex__t_requests", true},
    {"_bytes_per_sector", "l1tex__t_sectors_pipe_lsu", true},
    {"_bytes_per_wavefront", "l1tex__data_pipe_lsu_wavefronts", true},
    {"__average_t_sector_", "t_sectors", false},
    {"__t_sector", "t_sectors", true},
    {"__t_request", "t_requests", true},
    {"__average_cache_request", "cache_requests", true},
    {"__icc_request_", "icc_requests", false},
    {"__imc_request_", "imc_requests", false},
    {"__request_", "requests", false},
    {"_average_cta_latency", "ctas_launched", false},
};

size_t gmd_native_base_length(const char *name)
{
    /* Some bases have dots in front of the unit, as LTS.TriageCompute.lts__throughput has. */
    const char *unit_end = strstr(name, "__");
    const char *from = unit_end ? unit_end : name;
    return (size_t)(from - name) + strcspn(from, ".");
}

static int unit_length(const char *name)
{
    const char *unit_end = strstr(name, "__");
    return unit_end ? (int)(unit_end - name) + 2 : 0;
}

static void weigh_ratio(struct gmd_native *metric, const char *base)
{
    for (const struct denominator *row = denominators; row < denominators + GMD_COUNT(denominators);
         row++) {
        const char *mark = strstr(base, row->mark);
        if (!mark)
            continue;
        const char *qualifier = row->is_qualified ? mark + strlen(row->mark) : "";
        const char *end = strstr(qualifier, "_hit_rate");
        snprintf(metric->weight, sizeof(metric->weight), "%.*s%s%.*s.sum",
                 strstr(row->stem, "__") ? 0 : unit_length(base), base, row->stem,
                 (int)(end ? (size_t)(end - qualifier) : strlen(qualifier)), qualifier);
        return;
    }
}

/* Of a counter or a throughput. Its suffix is .sum, .avg, .min or .max, then perhaps a rate. */
static void classify_counter(struct gmd_native *metric, const char *suffix)
{
    const char *rate = strchrnul(suffix + 1, '.');

    if (strstr(rate, ".per_second"))
        return;
    if (strstr(rate, ".per_cycle_") || strstr(rate, ".pct_of_peak_"))
        snprintf(metric->weight, sizeof(metric->weight), "%.*scycles_%s.avg",
                 unit_length(metric->name), metric->name,
                 strstr(rate, "_active") ? "active" : "elapsed");
    else if (strstr(metric->name, "__time_start."))
        metric->rollup = GMD_ROLLUP_MIN; /* Timestamps do not add up. */
    else if (strcmp(rate, ".peak_sustained") == 0 || strstr(metric->name, "__time_end.") ||
             strncmp(suffix, ".max", 4) == 0)
        metric->rollup = GMD_ROLLUP_MAX; /* The first is a constant of the chip. */
    else
        metric->rollup = strncmp(suffix, ".min", 4) == 0 ? GMD_ROLLUP_MIN : GMD_ROLLUP_SUM;
}

static const char *usual_suffix(const char *base, enum gmd_metric_type type)
{
    if (type == GMD_METRIC_RATIO)
        return strstr(base, "_rate") ? ".pct" : ".ratio";
    return type == GMD_METRIC_COUNTER ? ".sum" : ".avg.pct_of_peak_sustained_elapsed";
}

/* CUPTI describes half a suffix too, and then fails to schedule the whole set. */
static bool suffix_is_listed(struct gmd_catalogue *catalogue, const char *base,
                             enum gmd_metric_type type, const char *suffix)
{
    struct gmd_name_list suffixes = gmd_catalogue_suffixes(catalogue, base, type);

    for (size_t i = 0; i < suffixes.n_items; i++)
        if (strcmp(suffixes.items[i], suffix) == 0)
            return true;
    return false;
}

bool gmd_native_resolve(struct gmd_native *out, struct gmd_catalogue *catalogue, const char *name)
{
    struct gmd_metric_facts facts;
    char base[GMD_METRIC_NAME_BYTES];
    const char *suffix = name + gmd_native_base_length(name);

    snprintf(base, sizeof(base), "%.*s", (int)(suffix - name), name);
    if (!gmd_catalogue_find(catalogue, base, &facts))
        return false;
    if (!*suffix)
        suffix = usual_suffix(base, facts.type);
    else if (!suffix_is_listed(catalogue, base, facts.type, suffix))
        return false;

    *out = (struct gmd_native){.rollup = GMD_ROLLUP_RATIO, .weight = DURATION};
    snprintf(out->name, sizeof(out->name), "%s%s", base, suffix);
    if (!gmd_catalogue_find(catalogue, out->name, &facts))
        return false;
    out->unit = facts.unit;

    if (facts.type != GMD_METRIC_RATIO)
        classify_counter(out, suffix);
    else if (strcmp(suffix, ".max_rate") == 0)
        out->rollup = GMD_ROLLUP_MAX;
    else
        weigh_ratio(out, base);

    if (out->rollup != GMD_ROLLUP_RATIO)
        out->weight[0] = '\0';
    else if (!gmd_catalogue_find(catalogue, out->weight, NULL))
        strcpy(out->weight, DURATION);
    return true;
}
