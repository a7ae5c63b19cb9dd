#include "cli/commands/commands.h"
#include "cli/plot/query.h"
#include "cli/render/label.h"
#include "cli/render/render.h"
#include "cli/render/table.h"
#include "common/common.h"

#define TABLE_POINTS 40U

static void draw(struct gmd_screen *screen, json_object *answer, const struct gmd_options *options)
{
    (void)options;
    static const struct gmd_column columns[] = {
        {.title = "AFTER", .right = true},
        {.title = "ALLOCATED", .right = true},
        {.title = "LARGEST GROUP", .fit = gmd_fit_text, .min_width = 13, .expendable = 1},
    };
    struct gmd_table table = GMD_TABLE_INIT(columns);
    json_object *groups = gmd_field(answer, "groups");

    GMD_EACH (point, gmd_field(answer, "points")) {
        const char *largest = "";
        int64_t largest_bytes = 0;
        for (size_t i = 0; i < gmd_length(groups); i++) {
            int64_t bytes = json_object_get_int64(gmd_item(point, i + 2));
            if (bytes > largest_bytes)
                largest = gmd_field_text(gmd_item(groups, i), "name", "?");
            largest_bytes = GMD_MAX(largest_bytes, bytes);
        }
        gmd_table_addf(&table, GMD_PLAIN, "%.6f s", json_object_get_double(gmd_item(point, 0)));
        gmd_table_add(&table, GMD_PLAIN,
                      gmd_label_size_marked(json_object_get_int64(gmd_item(point, 1)),
                                            gmd_field_true(answer, "exact_sum"))
                          .text);
        gmd_table_add(&table, GMD_PLAIN, largest);
    }
    gmd_table_finish(&table, screen);
}

static int timeline_main(struct gmd_options *options)
{
    int status = gmd_timeline_check_usage(&gmd_command_timeline, options);
    if (status != GMD_EXIT_OK)
        return status;
    uint32_t max_points = GMD_GIVEN(options, JSON) ? 0 : TABLE_POINTS;
    return gmd_present(options, gmd_timeline_ask(options, max_points), draw);
}

const struct gmd_command gmd_command_timeline = {
    .name = "timeline",
    .summary = "list memory over time",
    .usage = "[CAPTURE...] [PID] [OPTION...]",
    .description =
        "Lists the figures that plot draws. Where there are more moments than --points,\n"
        "it keeps the highest, the lowest and the last of each slice of time.\n",
    .examples = "  gpumemctl timeline 4211\n"
                "  gpumemctl timeline --gpu 0 --by process --points 500 --json\n",
    .options = GMD_OPTS_TIMELINE,
    .operands = GMD_OPERANDS_PID,
    .main = timeline_main,
};
