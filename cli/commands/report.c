#include "cli/report/report.h"
#include "cli/commands/commands.h"
#include "cli/export/output.h"
#include "cli/render/label.h"
#include "cli/render/render.h"

static int gather(json_object **out, const struct gmd_options *options, struct gmd_error *error)
{
    struct gmd_suppressions suppressions;
    struct gmd_answer_source *source = NULL;

    int r = gmd_suppressions_init(&suppressions, options, error);
    if (r == 0)
        r = gmd_answer_source_new(&source, options, error);
    if (r == 0)
        r = gmd_report_gather(out, source, options, &suppressions, error);
    gmd_answer_source_free(source);
    gmd_suppressions_deinit(&suppressions);
    return r;
}

static json_object *describe(json_object *report, const char *path)
{
    json_object *listing = gmd_field(report, "listing");
    json_object *rest = gmd_field(listing, "rest");
    json_object *answer = gmd_answer_new();

    gmd_set_text(answer, "report", path);
    gmd_set_int(answer, "n_processes",
                (int64_t)gmd_length(gmd_field(listing, "processes")) +
                    (rest ? gmd_field_int(rest, "n") : 0));
    gmd_set_int(answer, "n_detailed", json_object_object_length(gmd_field(report, "details")));
    return answer;
}

static void draw(struct gmd_screen *screen, json_object *answer, const struct gmd_options *options)
{
    int64_t n_processes = gmd_field_int(answer, "n_processes");
    int64_t n_detailed = gmd_field_int(answer, "n_detailed");
    struct gmd_label details = {""};

    if (n_detailed < n_processes)
        details = gmd_label(", %s in detail", gmd_label_count(n_detailed).text);
    gmd_screen_say(screen, GMD_PLAIN, 0, "Wrote %s: %s%s.", options->output,
                   gmd_label_plural(n_processes, "process", "processes").text, details.text);
}

static int report_main(struct gmd_options *options)
{
    if (!options->output)
        return gmd_usage_error(&gmd_command_report,
                               "report needs -o FILE.html, or -o - for stdout");
    if (options->space == GMD__SPACE__SPACE_FOOTPRINT)
        return gmd_usage_error(&gmd_command_report,
                               "only plot and timeline show --space footprint");

    /* Opened first, so that a wrong path does not cost the time to read large captures. */
    struct gmd_output output;
    struct gmd_error error;
    if (gmd_output_open(&output, options, &error) < 0)
        return gmd_fail(&error);

    bool is_stdout = output.file == stdout;
    json_object *report = NULL;
    int r = gather(&report, options, &error);
    if (r == 0)
        gmd_report_write(output.file, report);
    r = gmd_output_close(&output, r, &error);

    int status = r < 0 ? gmd_fail(&error) : GMD_EXIT_OK;
    if (r == 0 && !is_stdout)
        status = gmd_present(options, describe(report, options->output), draw);
    json_object_put(report);
    return status;
}

const struct gmd_command gmd_command_report = {
    .name = "report",
    .summary = "write an HTML report that works offline",
    .usage = "[CAPTURE...] [PID] -o FILE.html [OPTION...]",
    .description = "Writes one self-contained page for every process that matches: summary,\n"
                   "breakdown, a timeline that zooms, flame graphs at the peak and at exit,\n"
                   "regions, leaks, out-of-memory reports and kernels. --top is the number of\n"
                   "processes that get their details (32). The page holds arguments and stacks.\n",
    .examples = "  gpumemctl report 4211 -o train.html\n"
                "  gpumemctl report --job run:5f3a9c1e -o job.html\n"
                "  gpumemctl report captures/ -o ranks.html\n",
    .options = GMD_OPT(PER_LAUNCH) | GMD_OPTS_QUERY | GMD_OPT(ID) | GMD_OPTS_SUPPRESS |
               GMD_OPT(OUTPUT) | GMD_OPT(SPACE) | GMD_OPT(TOP) | GMD_OPT(DEPTH) | GMD_OPT(SINCE),
    .operands = GMD_OPERANDS_PID,
    .main = report_main,
};
