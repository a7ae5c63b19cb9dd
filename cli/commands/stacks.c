#include "cli/render/stacks.h"
#include "cli/commands/commands.h"
#include "cli/render/groups.h"
#include "cli/render/render.h"
#include "cli/source/source.h"

static int stacks_main(struct gmd_options *options)
{
    Gmd__Query query = gmd_query_from_options(GMD__TOPIC__TOPIC_STACKS, options);
    query.together = gmd_options_name_whole_job(options);
    gmd_query_limit_groups(&query, gmd_groups_wanted(options, GMD_DEFAULT_PLACES));
    query.packed_groups = GMD_GIVEN(options, JSON) && !GMD_GIVEN(options, TOP);
    json_object *answer = gmd_ask_once(options, &query);
    gmd_present_limit(options, answer, "groups");
    return gmd_present(options, answer, gmd_draw_stacks);
}

const struct gmd_command gmd_command_stacks = {
    .name = "stacks",
    .summary = "show which lines allocated the memory",
    .usage = "[CAPTURE...] [PID] [OPTION...]",
    .description = "Groups the memory that is live at one moment by the call stack that allocated\n"
                   "it, largest first. A caching allocator such as PyTorch's shows as its\n"
                   "segments: the line that is named grew the cache. --space tensor names\n"
                   "the lines that made the tensors, and --by role what they are for. By NVTX or\n"
                   "Kokkos region, or by Kokkos label, it gives bytes now, at the peak, and each\n"
                   "one's own maximum.\n"
                   "--job adds up the job's processes, and its peak is that of their sum; for\n"
                   "tensors on separate GPUs, it is the sum of their own peaks.\n",
    .examples = "  gpumemctl stacks 4211 --at peak\n"
                "  gpumemctl stacks 4211 --by role --at peak\n"
                "  gpumemctl stacks 4211 --by library\n"
                "  gpumemctl stacks 4211 --by region --depth 1\n"
                "  gpumemctl stacks train.gpumem --at 90s --top 3 --all-frames\n",
    .options =
        GMD_OPTS_QUERY | GMD_OPT(ID) | GMD_OPTS_GROUPS | GMD_OPT(AT) | GMD_OPT(BY) | GMD_OPT(DEPTH),
    .operands = GMD_OPERANDS_PID,
    .main = stacks_main,
};
