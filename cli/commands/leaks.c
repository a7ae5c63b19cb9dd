#include "cli/render/leaks.h"
#include "cli/analysis/analysis.h"
#include "cli/commands/commands.h"
#include "cli/render/render.h"
#include "cli/source/source.h"

static int leaks_main(struct gmd_options *options)
{
    struct gmd_suppressions suppressions;
    struct gmd_error error;
    Gmd__Query query = gmd_query_from_options(GMD__TOPIC__TOPIC_LEAKS, options);
    json_object *answer = NULL;

    if (GMD_GIVEN(options, SINCE) && !options->since.is_duration)
        return gmd_usage_error(&gmd_command_leaks, "--since needs a duration such as 30s or 5m");
    if (gmd_suppressions_init(&suppressions, options, &error) < 0)
        gmd_fail(&error);
    else
        answer = gmd_ask_once(options, &query);
    if (answer)
        gmd_suppressions_apply(&suppressions, answer);
    gmd_suppressions_deinit(&suppressions);

    gmd_present_limit(options, answer, "groups");
    return gmd_present(options, answer, gmd_draw_leaks);
}

const struct gmd_command gmd_command_leaks = {
    .name = "leaks",
    .summary = "show what was never freed, or keeps growing",
    .usage = "[PID] [OPTION...]",
    .description = "For a process that has exited, lists what it never freed itself. For one that\n"
                   "is running, lists the stacks whose live bytes keep growing, with their rate.\n"
                   "After 'run --torch', the lines whose tensors keep growing come first.\n"
                   "A suppressions file has one rule a line, with * and ? as wildcards:\n"
                   "function:NAME, file:PATH[:LINE], library:NAME, or leak:PART for any of them.\n",
    .examples = "  gpumemctl leaks 4211 --since 2m\n"
                "  gpumemctl leaks --file test.gpumem --suppressions known.supp\n",
    .options = GMD_OPTS_QUERY | GMD_OPT(ID) | GMD_OPTS_GROUPS | GMD_OPTS_SUPPRESS | GMD_OPT(SINCE) |
               GMD_OPT(BY) | GMD_OPT(DEPTH),
    .operands = GMD_OPERANDS_PID,
    .main = leaks_main,
};
