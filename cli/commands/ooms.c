#include "cli/commands/commands.h"
#include "cli/render/oom.h"
#include "cli/render/render.h"
#include "cli/source/source.h"

static void draw(struct gmd_screen *screen, json_object *answer, const struct gmd_options *options)
{
    json_object *ooms = gmd_field(answer, "ooms");

    if (gmd_length(ooms) == 0)
        gmd_screen_say(screen, GMD_PLAIN, 0,
                       "No failed allocation is on record. Only traced processes report them.");
    if (gmd_length(ooms) > 1)
        gmd_draw_oom_table(screen, ooms, 0);
    GMD_EACH (oom, ooms) {
        if (gmd_length(ooms) > 1)
            gmd_screen_newline(screen);
        gmd_draw_oom(screen, oom, GMD_GIVEN(options, ALL_FRAMES));
    }
    if (gmd_field_int(answer, "n_dropped") > 0)
        gmd_screen_say(screen, GMD_WARNING, 0,
                       "Not on record: %s, for lack of room or of a daemon at the time.",
                       gmd_label_count(gmd_field_int(answer, "n_dropped")).text);
}

static int ooms_main(struct gmd_options *options)
{
    Gmd__Query query = gmd_query_from_options(GMD__TOPIC__TOPIC_OOMS, options);
    query.with_history = true;
    return gmd_present(options, gmd_ask_once(options, &query), draw);
}

const struct gmd_command gmd_command_ooms = {
    .name = "ooms",
    .summary = "show who held the GPU when an allocation failed",
    .usage = "[PID] [OPTION...]",
    .description =
        "Reports each failed allocation, oldest first: the request and its stack, every\n"
        "process on that GPU then, and what the failing one held. Repeats are folded,\n"
        "and a failure that the program recovered from is told from a fatal one.\n",
    .examples = "  gpumemctl ooms\n"
                "  gpumemctl ooms --gpu 2 --json\n",
    .options = GMD_OPTS_QUERY | GMD_OPT(ID) | GMD_OPT(USER) | GMD_OPT(ALL_FRAMES),
    .operands = GMD_OPERANDS_PID,
    .main = ooms_main,
};
