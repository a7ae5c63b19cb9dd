#include "cli/render/show.h"
#include "cli/commands/commands.h"
#include "cli/render/render.h"
#include "cli/source/source.h"

static int show_main(struct gmd_options *options)
{
    options->totals_only = true;
    Gmd__Query query = gmd_query_from_options(GMD__TOPIC__TOPIC_SHOW, options);
    return gmd_present(options, gmd_ask_once(options, &query), gmd_draw_show);
}

const struct gmd_command gmd_command_show = {
    .name = "show",
    .summary = "explain where one process's memory is",
    .usage = "[CAPTURE...] [PID] [OPTION...]",
    .description = "Splits the figure that nvidia-smi shows into what the program allocated and\n"
                   "what the driver holds for it: pools, graphs, rounding, local memory, modules\n"
                   "and the context. Only 'unexplained' is a remainder. Waste is flagged.\n",
    .examples = "  gpumemctl show 4211\n"
                "  gpumemctl show captures/ --rank 3\n",
    .options = GMD_OPTS_QUERY | GMD_OPT(ID) | GMD_OPT(ALL_FRAMES),
    .operands = GMD_OPERANDS_PID,
    .main = show_main,
};
