#include "cli/render/history.h"
#include "cli/commands/commands.h"
#include "cli/render/render.h"
#include "cli/source/source.h"
#include "common/common.h"

#define LISTING_OPTIONS                                                                            \
    (GMD_OPT(SINCE) | GMD_OPT(UNTIL) | GMD_OPT(USER) | GMD_OPT(JOB) | GMD_OPT(TOP))

static int history_main(struct gmd_options *options)
{
    Gmd__Query query = gmd_query_from_options(GMD__TOPIC__TOPIC_HISTORY, options);

    query.status_only = GMD_GIVEN(options, STATUS);
    query.since_unix_ns = options->since.unix_ns;
    query.until_unix_ns = options->until.unix_ns;
    query.max_rows = (uint32_t)GMD_MIN(gmd_options_top(options, 0), UINT32_MAX);
    if (query.status_only && (options->selector.pid || (options->given & LISTING_OPTIONS)))
        return gmd_usage_error(&gmd_command_history, "--status lists nothing, so takes no filter");
    if (GMD_GIVEN(options, UNTIL) && query.until_unix_ns < query.since_unix_ns)
        return gmd_usage_error(&gmd_command_history, "--until is before --since");
    return gmd_present(options, gmd_ask_once(options, &query),
                       query.status_only ? gmd_draw_history_status : gmd_draw_history);
}

const struct gmd_command gmd_command_history = {
    .name = "history",
    .summary = "list the jobs and processes that have ended",
    .usage = "[PID] [OPTION...]",
    .description =
        "Lists what ended between --since and --until, oldest first: the newest 100 jobs\n"
        "and 100 processes, or --top of each, up to 10,000. A daemon with --state-dir\n"
        "keeps them across restarts. show, stacks, leaks, kernels, plot and ooms take\n"
        "their PIDs, or --id where a PID has been used again.\n",
    .examples = "  gpumemctl history --since 2h --user alice\n"
                "  gpumemctl history --since 2026-01-31 --job slurm:4211\n"
                "  gpumemctl history --status\n",
    .options = LISTING_OPTIONS | GMD_OPT(STATUS),
    .operands = GMD_OPERANDS_PID,
    .main = history_main,
};
