#include <errno.h>

#include "cli/commands/commands.h"
#include "cli/metrics/chips.h"
#include "cli/metrics/metrics.h"
#include "cli/render/label.h"
#include "cli/render/render.h"
#include "cli/render/table.h"

static void draw_details(struct gmd_screen *screen, json_object *metric)
{
    static const char *const rollups[][2] = {{"sum", "summed"},
                                             {"max", "the highest"},
                                             {"min", "the lowest"},
                                             {"ratio", "summed on each side of the division"}};
    const char *divisor = gmd_field_text(metric, "divided_by", NULL);
    const char *weight = gmd_field_text(metric, "weighted_by", NULL);

    gmd_screen_newline(screen);
    gmd_screen_say(screen, GMD_BOLD, 0, "%s", gmd_field_text(metric, "name", "-"));
    gmd_screen_say(screen, GMD_PLAIN, 2, "Is: %s", gmd_field_text(metric, "formula", "-"));
    if (divisor)
        gmd_screen_say(screen, GMD_PLAIN, 2, "Divided by: %s", divisor);
    if (weight)
        gmd_screen_say(screen, GMD_PLAIN, 2, "Over launches: weighted by %s", weight);
    for (size_t i = 0; !weight && i < sizeof(rollups) / sizeof(*rollups); i++)
        if (gmd_field_is(metric, "rollup", rollups[i][0]))
            gmd_screen_say(screen, GMD_PLAIN, 2, "Over launches: %s", rollups[i][1]);
    if (gmd_field(metric, "suffixes"))
        gmd_screen_say(screen, GMD_PLAIN, 2, "May end with:");
    GMD_EACH (suffix, gmd_field(metric, "suffixes"))
        gmd_screen_say(screen, GMD_PLAIN, 4, "%s", json_object_get_string(suffix));
}

static void draw_list(struct gmd_screen *screen, json_object *answer,
                      const struct gmd_options *options)
{
    /* A name is never cut, as it is there to be copied. */
    static const struct gmd_column columns[] = {{.title = "METRIC"}, {.title = "DESCRIPTION"}};
    json_object *metrics = gmd_field(answer, "metrics");
    json_object *first = gmd_item(metrics, 0);
    struct gmd_table table = GMD_TABLE_INIT(columns);

    GMD_EACH (metric, metrics) {
        const char *name = gmd_field_text(metric, "name", "-");
        const char *description = gmd_field_text(metric, "description", "");
        if (screen->width == SIZE_MAX) {
            gmd_table_add(&table, GMD_PLAIN, name);
            gmd_table_add(&table, GMD_PLAIN, description);
        } else {
            gmd_screen_put(screen, GMD_BOLD, name);
            gmd_screen_newline(screen);
            gmd_screen_say(screen, GMD_PLAIN, 4, "%s", description);
        }
    }
    if (table.n_cells > 0)
        gmd_table_finish(&table, screen);
    if (options->operands.n_items > 0 && gmd_field_is(first, "name", options->operands.items[0]))
        draw_details(screen, first);
}

static void draw_passes(struct gmd_screen *screen, json_object *answer,
                        const struct gmd_options *options)
{
    (void)options;
    gmd_screen_say(screen, GMD_BOLD, 0, "%s on %s, which read:",
                   gmd_label_plural(gmd_field_int(answer, "passes"), "pass", "passes").text,
                   gmd_field_text(answer, "chip", "-"));
    GMD_EACH (input, gmd_field(answer, "inputs"))
        gmd_screen_say(screen, GMD_PLAIN, 2, "%s", json_object_get_string(input));
}

static int answer_for(const struct gmd_chips *chips, const struct gmd_options *options)
{
    const char *pattern = options->operands.n_items > 0 ? options->operands.items[0] : NULL;
    struct gmd_catalogue *catalogue = NULL;
    struct gmd_error error;
    json_object *answer = gmd_answer_new();

    int r = gmd_catalogue_new(&catalogue, chips->cupti, chips->names[0], NULL, &error);
    if (r == 0) {
        gmd_set_text(answer, "chip", gmd_catalogue_chip(catalogue));
        r = options->passes ? gmd_metrics_count_passes(answer, catalogue, options->passes, &error)
                            : gmd_metrics_list(answer, catalogue, pattern, &error);
    }
    gmd_catalogue_free(catalogue);
    if (r == 0)
        return gmd_present(options, answer, options->passes ? draw_passes : draw_list);

    json_object_put(answer);
    gmd_say("%s", error.message);
    return r == -EINVAL || (r == -ENODEV && options->chip) ? GMD_EXIT_USAGE : GMD_EXIT_FAILURE;
}

static int metrics_main(struct gmd_options *options)
{
    size_t n_allowed = options->passes ? 0 : 1;
    if (options->operands.n_items > n_allowed)
        return gmd_usage_error(&gmd_command_metrics, "'%s' is one argument too many",
                               options->operands.items[n_allowed]);

    struct gmd_chips chips;
    struct gmd_error error;
    if (gmd_chips_find(&chips, options->chip, NULL, &error) < 0)
        return gmd_fail(&error);
    if (chips.n_names == 0) {
        gmd_say("found no GPU that tells its chip; name one, as in --chip GH100 or --chip A100");
        return GMD_EXIT_FAILURE;
    }
    if (chips.n_names > 1)
        gmd_say("note: this is for %s; there is a %s here too, which --chip can name",
                chips.names[0], chips.names[1]);
    return answer_for(&chips, options);
}

const struct gmd_command gmd_command_metrics = {
    .name = "metrics",
    .summary = "list the hardware metrics that 'run --metrics' can measure",
    .usage = "[--chip NAME] [PATTERN | --passes A,B]",
    .description = "Lists presets, nvprof's names and CUPTI's own, with what each means. PATTERN\n"
                   "is a part of a name, a shell pattern or a regular expression; a whole name\n"
                   "also shows its formula and suffixes. With --chip, no GPU is needed.\n",
    .examples = "  gpumemctl metrics dram\n"
                "  gpumemctl metrics --chip GH100 flop_count_sp\n"
                "  gpumemctl metrics --chip A100 --passes memory,ipc\n",
    .options = GMD_OPT(CHIP) | GMD_OPT(PASSES),
    .operands = GMD_OPERANDS_OWN,
    .main = metrics_main,
};
