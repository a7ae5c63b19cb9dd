#include <string.h>

#include "cli/commands/commands.h"
#include "cli/export/output.h"
#include "cli/plot/plot.h"
#include "cli/plot/query.h"
#include "cli/render/render.h"

/* Three for each slice of time, and three slices for each column of a picture. */
#define PLOT_POINTS 4000U

static gmd_canvas_new_fn *canvas_for(const char *path)
{
    const char *ending = strrchr(path, '.');

    if (ending && strcasecmp(ending, ".svg") == 0)
        return gmd_svg_new;
    return ending && strcasecmp(ending, ".png") == 0 ? gmd_png_new : NULL;
}

static void draw(struct gmd_screen *screen, json_object *answer, const struct gmd_options *options)
{
    struct gmd_chart chart;

    gmd_chart_init(&chart, answer);
    gmd_chart_print(screen, &chart, !options->output);
    gmd_chart_deinit(&chart);
}

static int write_picture(const struct gmd_options *options, json_object *answer,
                         struct gmd_error *error)
{
    struct gmd_output output;
    int r = gmd_output_open(&output, options, error);
    if (r < 0)
        return r;

    struct gmd_chart chart;
    gmd_chart_init(&chart, answer);
    r = gmd_picture_write(&chart, canvas_for(options->output), output.file, error);
    gmd_chart_deinit(&chart);
    return gmd_output_close(&output, r, error);
}

static int plot_main(struct gmd_options *options)
{
    int status = gmd_timeline_check_usage(&gmd_command_plot, options);
    if (status != GMD_EXIT_OK)
        return status;
    if (options->output && !canvas_for(options->output))
        return gmd_usage_error(&gmd_command_plot, "'%s' ends in neither .svg nor .png",
                               options->output);

    struct gmd_error error;
    json_object *answer = gmd_timeline_ask(options, PLOT_POINTS);
    if (answer && options->output && write_picture(options, answer, &error) < 0) {
        json_object_put(answer);
        return gmd_fail(&error);
    }
    return gmd_present(options, answer, draw);
}

const struct gmd_command gmd_command_plot = {
    .name = "plot",
    .summary = "draw memory over time",
    .usage = "[CAPTURE...] [PID] [-o FILE.svg|FILE.png] [OPTION...]",
    .description =
        "Draws the largest groups (8, or --top) and the rest as stacked areas, with the\n"
        "peak, failed allocations and gaps marked, and prints each group's maximum.\n"
        "With no -o it draws in the terminal. --by also takes gpu, and process, which\n"
        "stacks all that match --gpu or --job. With no --by it takes process if several\n"
        "match, else the first of region, label, library and stack that has two groups.\n",
    .examples = "  gpumemctl plot 4211\n"
                "  gpumemctl plot --space footprint\n"
                "  gpumemctl plot run.gpumem --by region --depth 2 --top 5 -o run.svg\n"
                "  gpumemctl plot --gpu 0 --by process --from '10m ago' -o gpu0.png\n",
    .options = GMD_OPTS_TIMELINE | GMD_OPT(OUTPUT),
    .operands = GMD_OPERANDS_PID,
    .main = plot_main,
};
