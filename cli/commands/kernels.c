#include "cli/commands/commands.h"
#include "cli/render/kernel_report.h"
#include "cli/render/regions.h"
#include "cli/render/render.h"
#include "cli/run/cupti_notice.h"
#include "cli/source/source.h"
#include "proto/grouping.h"

/* Before the window, which may be long and may be interrupted. */
static void announce_cupti(const struct gmd_options *options)
{
    Gmd__Selector chosen = options->selector;
    Gmd__Query query = gmd_query_from_options(GMD__TOPIC__TOPIC_KERNELS, options);
    struct gmd_answer_source *source = NULL;
    struct gmd_error ignored; /* The command's own question follows, and reports. */
    json_object *answer = NULL;

    /* The same question with no window finds the process, and starts nothing. */
    query.window_ns = 0;
    query.skip_sync = true;
    if (gmd_answer_source_new(&source, options, &ignored) == 0)
        gmd_ask(source, &query, &answer, &ignored);
    gmd_answer_source_free(source);
    if (!answer)
        return;
    chosen.key = (uint32_t)gmd_field_int(answer, "key");
    json_object_put(answer);

    json_object *processes = gmd_processes_without_cupti(options, &chosen);
    if (gmd_length(processes) > 0 && !gmd_field_true(gmd_item(processes, 0), "suspended"))
        gmd_cupti_notice_say();
    json_object_put(processes);
}

static int kernels_main(struct gmd_options *options)
{
    if (GMD_GIVEN(options, FOR) && GMD_GIVEN(options, FILE))
        return gmd_usage_error(&gmd_command_kernels, "--for watches a running job, not a capture");
    if (GMD_GIVEN(options, BY) && !gmd_grouping_is_by_place(options->by))
        return gmd_usage_error(&gmd_command_kernels,
                               "kernels go --by region, label or region,label");

    if (GMD_GIVEN(options, FOR))
        announce_cupti(options);

    Gmd__Query query = gmd_query_from_options(GMD__TOPIC__TOPIC_KERNELS, options);
    json_object *answer = gmd_ask_once(options, &query);
    gmd_present_limit(options, answer, gmd_is_by_place(answer) ? "groups" : "kernels");
    return gmd_present(options, answer, gmd_draw_kernel_report);
}

const struct gmd_command gmd_command_kernels = {
    .name = "kernels",
    .summary = "count and time a process's kernels and copies",
    .usage = "[CAPTURE...] [PID] [OPTION...]",
    .description = "Lists kernels by their total GPU time, then copies and memsets. Where kernels\n"
                   "are sampled, times are estimates, marked ~, and copies are not seen. --for\n"
                   "records all that runs from now on, in any job; that starts CUPTI in it.\n"
                   "A terminal gets short names; a pipe gets them whole.\n"
                   "A job that was run with --metrics has its hardware counters here too.\n",
    .examples = "  gpumemctl kernels 4211\n"
                "  gpumemctl kernels 4211 --for 5s --top 5\n"
                "  gpumemctl kernels 4211 --by region\n"
                "  gpumemctl kernels solver.gpumem --per-launch\n",
    .options = GMD_OPTS_QUERY | GMD_OPT(ID) | GMD_OPT(FOR) | GMD_OPT(TOP) | GMD_OPT(BY) |
               GMD_OPT(DEPTH) | GMD_OPT(PER_LAUNCH),
    .operands = GMD_OPERANDS_PID,
    .main = kernels_main,
};
