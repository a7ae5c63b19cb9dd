#include "counters/metrics/nearest.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "common/common.h"
#include "counters/metrics/derived.h"
#include "counters/metrics/native.h"
#include "counters/metrics/retired.h"

#define N_MATCHES 3U

struct search {
    const char *wanted;
    struct match {
        size_t distance;
        char name[GMD_NATIVE_NAME_BYTES]; /* Empty while there is none. */
    } best[N_MATCHES];
};

/* Levenshtein's, with no regard to case. */
static size_t edit_distance(const char *wanted, const char *other)
{
    size_t row[GMD_METRIC_NAME_BYTES];
    size_t n = strnlen(wanted, GMD_COUNT(row) - 1);

    for (size_t j = 0; j <= n; j++)
        row[j] = j;
    for (; *other; other++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= n; j++) {
            size_t replaced = diagonal + ((wanted[j - 1] | 0x20) != (*other | 0x20));
            diagonal = row[j];
            row[j] = GMD_MIN(replaced, GMD_MIN(row[j], row[j - 1]) + 1);
        }
    }
    return row[n];
}

/* Compares with part, and offers it between before and after. */
static void consider(struct search *search, const char *before, const char *part, const char *after)
{
    size_t distance = edit_distance(search->wanted, part);

    /* One that holds the name whole, as achieved_occupancy does occupancy, is as near as a slip. */
    distance = strcasestr(part, search->wanted) ? 8 + distance / 2 : 8 * distance;
    for (size_t i = 0; i < N_MATCHES; i++) {
        struct match *match = &search->best[i];
        if (match->name[0] && match->distance <= distance)
            continue;
        memmove(match + 1, match, (N_MATCHES - 1 - i) * sizeof(*match));
        match->distance = distance;
        snprintf(match->name, sizeof(match->name), "%s%s%s", before, part, after);
        return;
    }
}

static void search_bases(struct search *search, struct gmd_catalogue *catalogue, const char *suffix)
{
    for (const struct gmd_derived *row = gmd_derived_metrics; row->name; row++)
        consider(search, "", row->name, "");
    for (const struct gmd_preset *row = gmd_presets; row->name; row++)
        consider(search, "", row->name, "");
    for (int type = 0; catalogue && type < GMD_N_METRIC_TYPES; type++) {
        struct gmd_name_list bases = gmd_catalogue_bases(catalogue, (enum gmd_metric_type)type);
        for (size_t i = 0; i < bases.n_items; i++)
            consider(search, "", bases.items[i], suffix);
    }

    /* A suffix that does not fit the match would only bring another refusal. */
    for (struct match *match = search->best; match < search->best + N_MATCHES; match++)
        if (!catalogue || !gmd_native_resolve(&(struct gmd_native){0}, catalogue, match->name))
            match->name[gmd_native_base_length(match->name)] = '\0';
}

int gmd_metric_refuse(struct gmd_catalogue *catalogue, const char *name, struct gmd_error *error)
{
    const char *successor = gmd_retired_nearest(name);
    if (successor)
        return GMD_FAIL(error, -EINVAL,
                        "nvprof's %s has no equivalent on today's GPUs; the nearest is %s", name,
                        successor);
    if (strstr(name, "launch__") == name || strstr(name, "device__") == name)
        return GMD_FAIL(error, -EINVAL,
                        "%s is an attribute of Nsight Compute's, and no counter; 'gpumemctl "
                        "kernels' gives each kernel's grid and block",
                        name);

    char base[GMD_METRIC_NAME_BYTES];
    const char *suffix = name + gmd_native_base_length(name);
    struct search search = {.wanted = base};
    struct gmd_metric_facts facts;

    snprintf(base, sizeof(base), "%.*s", (int)(suffix - name), name);
    if (catalogue && gmd_catalogue_find(catalogue, base, &facts)) {
        struct gmd_name_list suffixes = gmd_catalogue_suffixes(catalogue, base, facts.type);
        search.wanted = suffix;
        for (size_t i = 0; i < suffixes.n_items; i++)
            consider(&search, base, suffixes.items[i], "");
    } else {
        search_bases(&search, catalogue, suffix);
    }
    return GMD_FAIL(error, -EINVAL, "unknown metric '%s'%s%s; the nearest are %s, %s and %s", name,
                    catalogue ? " on " : "", catalogue ? gmd_catalogue_chip(catalogue) : "",
                    search.best[0].name, search.best[1].name, search.best[2].name);
}
