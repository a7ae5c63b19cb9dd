#include "cli/metrics/metrics.h"

#include <errno.h>
#include <fnmatch.h>
#include <regex.h>
#include <stdlib.h>
#include <string.h>

#include "cli/base/message.h"
#include "counters/metrics/derived.h"
#include "counters/metrics/metrics.h"

static const char *const kinds[GMD_N_METRIC_TYPES] = {"counter", "ratio", "throughput"};

struct listing {
    json_object *metrics;
    struct gmd_catalogue *catalogue;
    const char *pattern;
    bool has_regex;
    regex_t regex;
};

static json_object *entry_new(const char *name, const char *description, const char *kind)
{
    json_object *entry = gmd_object_new();
    gmd_set_text(entry, "name", name);
    gmd_set_text(entry, "description", description);
    gmd_set_text(entry, "kind", kind);
    return entry;
}

static void set_sum(json_object *entry, const char *field, const struct gmd_metric_plan *plan,
                    const struct gmd_metric_sum *sum)
{
    char *text = NULL;

    for (size_t i = 0; i < sum->n_terms; i++) {
        char factor[32] = "";
        if (sum->terms[i].factor != 1)
            snprintf(factor, sizeof(factor), "%g * ", sum->terms[i].factor);
        char *longer = gmd_sprintf("%s%s%s%s", text ? text : "", text ? " + " : "", factor,
                                   plan->inputs[sum->terms[i].input]);
        free(text);
        text = longer;
    }
    gmd_set_text(entry, field, text);
    free(text);
}

static json_object *describe(struct gmd_catalogue *catalogue, const struct gmd_metric_plan *plan,
                             const struct gmd_metric *metric)
{
    const struct gmd_derived *derived = gmd_derived_find(metric->name);
    struct gmd_metric_facts facts = {.description = ""};

    if (!derived)
        gmd_catalogue_find(catalogue, metric->name, &facts);
    json_object *entry = derived ? entry_new(metric->name, derived->description, "derived")
                                 : entry_new(metric->name, facts.description, kinds[facts.type]);
    gmd_set_text(entry, "unit", metric->unit);
    gmd_set_text(entry, "rollup", gmd_rollup_name(metric->rollup));
    set_sum(entry, "formula", plan, &metric->top);
    set_sum(entry, metric->top_is_ratio ? "weighted_by" : "divided_by", plan, &metric->bottom);
    return entry;
}

static void add_suffixes(json_object *entry, struct gmd_catalogue *catalogue, const char *name)
{
    struct gmd_metric_facts facts;
    if (name[gmd_native_base_length(name)] || !gmd_catalogue_find(catalogue, name, &facts))
        return;

    struct gmd_name_list suffixes = gmd_catalogue_suffixes(catalogue, name, facts.type);
    json_object *list = gmd_list_new();
    for (size_t i = 0; i < suffixes.n_items; i++)
        gmd_append(list, gmd_must(json_object_new_string(suffixes.items[i])));
    gmd_set(entry, "suffixes", list);
}

/* Adds nothing if the chip cannot measure it. */
static int add_in_full(struct listing *listing, const char *name, struct gmd_error *error)
{
    const struct gmd_preset *preset = gmd_preset_find(name);
    struct gmd_metric_plan *plan;

    int r = gmd_metric_plan_sketch(&plan, listing->catalogue, name, error);
    if (r < 0)
        return r;
    json_object *entry = preset ? entry_new(name, preset->description, "preset")
                                : describe(listing->catalogue, plan, plan->metrics);
    if (preset)
        gmd_set_text(entry, "formula", preset->members);
    else if (!gmd_derived_find(name))
        add_suffixes(entry, listing->catalogue, name);
    gmd_append(listing->metrics, entry);
    gmd_metric_plan_free(plan);
    return 0;
}

static bool is_wanted(const struct listing *listing, const char *name)
{
    if (!listing->pattern)
        return true;
    if (strcmp(name, listing->pattern) == 0) /* It is there already. */
        return false;
    return fnmatch(listing->pattern, name, FNM_CASEFOLD) == 0 ||
           (listing->has_regex && regexec(&listing->regex, name, 0, NULL, 0) == 0);
}

static void add_matches(struct listing *listing)
{
    struct gmd_error ignored;

    for (const struct gmd_preset *row = gmd_presets; row->name; row++)
        if (is_wanted(listing, row->name))
            add_in_full(listing, row->name, &ignored);
    for (const struct gmd_derived *row = gmd_derived_metrics; row->name; row++)
        if (is_wanted(listing, row->name))
            add_in_full(listing, row->name, &ignored);

    for (int type = 0; type < GMD_N_METRIC_TYPES; type++) {
        struct gmd_name_list bases =
            gmd_catalogue_bases(listing->catalogue, (enum gmd_metric_type)type);
        struct gmd_metric_facts facts;
        for (size_t i = 0; i < bases.n_items; i++)
            if (is_wanted(listing, bases.items[i]) &&
                gmd_catalogue_find(listing->catalogue, bases.items[i], &facts))
                gmd_append(listing->metrics,
                           entry_new(bases.items[i], facts.description, kinds[type]));
    }
}

int gmd_metrics_list(json_object *answer, struct gmd_catalogue *catalogue, const char *pattern,
                     struct gmd_error *error)
{
    struct listing listing = {
        .metrics = gmd_list_new(), .catalogue = catalogue, .pattern = pattern};
    bool is_name = pattern && *pattern && !strpbrk(pattern, ", \t\n*?|[]()^$+\\");

    gmd_set(answer, "metrics", listing.metrics);
    if (is_name)
        add_in_full(&listing, pattern, error);
    listing.has_regex =
        pattern && regcomp(&listing.regex, pattern, REG_EXTENDED | REG_ICASE | REG_NOSUB) == 0;
    add_matches(&listing);
    if (listing.has_regex)
        regfree(&listing.regex);

    if (gmd_length(listing.metrics) > 0)
        return 0;
    if (is_name) /* The error offers the nearest. */
        return -ENOENT;
    return GMD_FAIL(error, -ENOENT, "no metric of %s matches '%s'%s", gmd_catalogue_chip(catalogue),
                    pattern ? pattern : "",
                    listing.has_regex ? "" : ", which is no regular expression");
}

int gmd_metrics_count_passes(json_object *answer, struct gmd_catalogue *catalogue,
                             const char *names, struct gmd_error *error)
{
    struct gmd_metric_plan *plan;
    int r = gmd_metric_plan_new(&plan, catalogue, names, error);
    if (r < 0)
        return r;

    json_object *metrics = gmd_list_new();
    for (size_t i = 0; i < plan->n_metrics; i++)
        gmd_append(metrics, describe(catalogue, plan, &plan->metrics[i]));
    json_object *inputs = gmd_list_new();
    for (size_t i = 0; i < plan->n_inputs; i++)
        gmd_append(inputs, gmd_must(json_object_new_string(plan->inputs[i])));
    gmd_set_int(answer, "passes", (int64_t)plan->n_passes);
    gmd_set(answer, "metrics", metrics);
    gmd_set(answer, "inputs", inputs);
    gmd_metric_plan_free(plan);
    return 0;
}
