#include "cli/render/regions.h"

#include "cli/render/groups.h"
#include "cli/render/kernels.h"
#include "cli/render/table.h"
#include "common/common.h"

#define KERNELS_PER_PLACE 5U

bool gmd_is_by_place(json_object *answer)
{
    return gmd_field_is(answer, "by", "region") || gmd_field_is(answer, "by", "label") ||
           gmd_field_is(answer, "by", "region,label");
}

static const char *place_title(json_object *answer)
{
    if (gmd_field_is(answer, "by", "region"))
        return "REGION";
    return gmd_field_is(answer, "by", "label") ? "LABEL" : "REGION: LABEL";
}

static void explain_if_unnamed(struct gmd_screen *screen, json_object *answer)
{
    json_object *groups = gmd_field(answer, "groups");
    json_object *first = gmd_item(groups, 0);

    if (gmd_count_with_omitted(answer, groups) == 1 &&
        gmd_length(gmd_field(first, "region")) == 0 && !gmd_field(first, "label"))
        gmd_screen_say(screen, GMD_DIM, 0,
                       "Regions come from NVTX ranges and Kokkos regions, and labels from Kokkos. "
                       "'gpumemctl run' and 'gpumemctl env' set the variables that they need.");
}

static void add_place(struct gmd_table *table, struct gmd_screen *screen, json_object *answer,
                      json_object *group)
{
    bool is_exact = gmd_field_true(answer, "complete");
    bool has_own_moment = !gmd_field_is(answer, "at", "now") && !gmd_field_is(answer, "at", "peak");
    const char *sizes[] = {has_own_moment ? "bytes" : "", "current_bytes", "peak_bytes"};
    struct gmd_label most = gmd_label_size_marked(gmd_field_int(group, "max_bytes"),
                                                  gmd_field_true(group, "max_exact"));

    if (!gmd_field_true(group, "max_exact"))
        most =
            gmd_label("%s[%zu]", most.text,
                      gmd_screen_note(screen, "Not exact: records were lost, so it may have been "
                                              "higher, or this adds up several GPUs' maxima."));
    for (size_t i = 0; i < GMD_COUNT(sizes); i++)
        gmd_table_add(table, GMD_PLAIN,
                      gmd_label_size_marked(gmd_field_int(group, sizes[i]), is_exact).text);
    gmd_table_add(table, GMD_PLAIN, most.text);
    gmd_table_add(table, GMD_PLAIN, gmd_field_text(group, "name", "?"));
}

void gmd_draw_places(struct gmd_screen *screen, json_object *answer, size_t top)
{
    const struct gmd_column columns[] = {
        {"THEN", .right = true, .sparse = true},
        {"NOW", .right = true},
        {"AT PEAK", .right = true},
        {"OWN MAXIMUM", .right = true},
        {place_title(answer), .fit = gmd_fit_path, .min_width = 24},
    };
    struct gmd_table table = GMD_TABLE_INIT(columns);
    json_object *groups = gmd_field(answer, "groups");
    size_t n_groups = gmd_count_with_omitted(answer, groups);
    if (n_groups == 0)
        return;

    for (size_t i = 0; i < GMD_MIN(gmd_length(groups), top); i++)
        add_place(&table, screen, answer, gmd_item(groups, i));
    gmd_screen_newline(screen);
    gmd_table_finish(&table, screen);
    if (n_groups > top)
        gmd_screen_say(screen, GMD_DIM, 0, "... and %zu more (--top all shows them)",
                       n_groups - top);
    if (gmd_field_true(answer, "caching_allocator"))
        gmd_screen_say(screen, GMD_DIM, 0,
                       "A caching allocator shows as its segments: a region is charged for growing "
                       "the cache, not for its tensors.");
    explain_if_unnamed(screen, answer);
}

static void add_work(struct gmd_table *table, enum gmd_style style, json_object *work,
                     int64_t all_ns, const char *indent)
{
    bool is_timed = gmd_field_int(work, "count") > gmd_field_int(work, "n_bad_times");
    int64_t total_ns = is_timed ? gmd_field_int(work, "total_ns") : GMD_UNKNOWN;

    gmd_table_add(table, style, gmd_label_work_ns(work, total_ns).text);
    gmd_table_add(table, style, gmd_label_work_share(work, total_ns, all_ns).text);
    gmd_table_add(table, style, gmd_label_count(gmd_field_int(work, "count")).text);
    gmd_table_addf(table, style, "%s%s", indent, gmd_field_text(work, "name", "?"));
}

void gmd_draw_kernel_places(struct gmd_screen *screen, json_object *answer, size_t top)
{
    const struct gmd_column columns[] = {
        {"TIME", .right = true},
        {"SHARE", .right = true, .expendable = 1},
        {"COUNT", .right = true},
        {place_title(answer), .fit = gmd_fit_text, .min_width = 44},
    };
    struct gmd_table table = GMD_TABLE_INIT(columns);
    json_object *groups = gmd_field(answer, "groups");
    size_t n_groups = gmd_length(groups);
    size_t max_kernels = top == SIZE_MAX ? top : KERNELS_PER_PLACE;
    int64_t all_ns = gmd_sum_known(groups, "total_ns");

    for (size_t i = 0; i < GMD_MIN(n_groups, top); i++) {
        json_object *kernels = gmd_field(gmd_item(groups, i), "kernels");
        add_work(&table, GMD_BOLD, gmd_item(groups, i), all_ns, "");
        for (size_t j = 0; j < GMD_MIN(gmd_length(kernels), max_kernels); j++)
            add_work(&table, GMD_PLAIN, gmd_item(kernels, j), all_ns, "  ");
        if (gmd_length(kernels) > max_kernels) {
            gmd_table_skip_to_last(&table);
            gmd_table_addf(&table, GMD_DIM, "  ... %zu more", gmd_length(kernels) - max_kernels);
        }
    }
    gmd_table_finish(&table, screen);
    if (n_groups > top)
        gmd_screen_say(screen, GMD_DIM, 0, "... and %zu more (--top all shows them)",
                       n_groups - top);
    explain_if_unnamed(screen, answer);
}
