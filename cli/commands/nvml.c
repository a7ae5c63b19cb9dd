#include <string.h>

#include "cli/commands/commands.h"
#include "cli/render/label.h"
#include "cli/render/render.h"
#include "cli/source/source.h"

#define STOP_IT "stop gpumemd.socket and gpumemd.service to free the driver"

static void draw(struct gmd_screen *screen, json_object *answer, const struct gmd_options *options)
{
    (void)options;
    if (gmd_field_is(answer, "state", "active") && !gmd_field(answer, "error"))
        gmd_screen_say(screen, GMD_PLAIN, 0, "The daemon reads %s through NVML.",
                       gmd_label_plural(gmd_field_int(answer, "n_gpus"), "GPU", "GPUs").text);
    else if (gmd_field_is(answer, "state", "released"))
        gmd_screen_say(screen, GMD_PLAIN, 0,
                       "The daemon has let go of NVML, until 'gpumemctl nvml resume'.");
    else if (gmd_field_is(answer, "state", "releasing"))
        gmd_screen_say(screen, GMD_WARNING, 0,
                       "The daemon will let go of NVML when its current call returns.");
    else
        gmd_screen_say(screen, GMD_WARNING, 0, "%s. The daemon keeps trying.",
                       gmd_field_text(answer, "error", "-"));
}

/* A script goes on to unload the driver, so success must mean that the daemon is out of the way. */
static bool has_let_go(json_object *answer)
{
    int64_t n_devices = gmd_field_int(answer, "n_open_devices");
    if (!gmd_field_is(answer, "state", "released"))
        gmd_say("NVML is not released: a call into it has not returned; " STOP_IT);
    else if (n_devices > 0)
        gmd_say("NVML has left %s open; " STOP_IT,
                gmd_label_plural(n_devices, "device file", "device files").text);
    else
        return true;
    return false;
}

static int nvml_main(struct gmd_options *options)
{
    Gmd__Query query = gmd_query_from_options(GMD__TOPIC__TOPIC_NVML, options);
    for (size_t i = 0; i < options->operands.n_items; i++) {
        const char *word = options->operands.items[i];
        if (i > 0)
            return gmd_usage_error(&gmd_command_nvml, "'%s' is one argument too many", word);
        if (strcmp(word, "release") == 0)
            query.nvml_action = GMD__NVML_ACTION__NVML_ACTION_RELEASE;
        else if (strcmp(word, "resume") == 0)
            query.nvml_action = GMD__NVML_ACTION__NVML_ACTION_RESUME;
        else
            return gmd_usage_error(&gmd_command_nvml, "'%s' is neither release nor resume", word);
    }

    json_object *answer = gmd_ask_once(options, &query);
    bool has_failed =
        answer && query.nvml_action == GMD__NVML_ACTION__NVML_ACTION_RELEASE && !has_let_go(answer);
    int status = gmd_present(options, answer, draw);
    return has_failed ? GMD_EXIT_FAILURE : status;
}

const struct gmd_command gmd_command_nvml = {
    .name = "nvml",
    .summary = "have the daemon let go of the driver, or take it up again",
    .usage = "[release|resume] [OPTION...]",
    .description = "The daemon reads the GPUs through NVML, which keeps the driver open. After\n"
                   "'release' the driver can be reloaded or a GPU reset; the driver's figures are\n"
                   "unknown until 'resume'. Both are for root, the admin group and the daemon's\n"
                   "own user. With neither, it says how things stand.\n",
    .examples = "  gpumemctl nvml release && nvidia-smi --gpu-reset\n"
                "  gpumemctl nvml resume\n",
    .operands = GMD_OPERANDS_OWN,
    .main = nvml_main,
};
