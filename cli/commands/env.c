#include <errno.h>
#include <stdlib.h>

#include "cli/commands/commands.h"
#include "cli/render/render.h"
#include "cli/run/counters.h"
#include "cli/run/cupti_notice.h"
#include "cli/run/environment.h"
#include "cli/run/limits.h"
#include "cli/source/connection.h"

static void print_exports(json_object *variables)
{
    struct json_object_iter variable;
    json_object_object_foreachC (variables, variable) {
        char *value = gmd_shell_quote(json_object_get_string(variable.val));
        printf("export %s=%s\n", variable.key, value);
        free(value);
    }
}

static int env_main(struct gmd_options *options)
{
    struct gmd_connection connection;
    struct gmd_error absence;
    struct gmd_error error;
    const char *socket = gmd_chosen_socket(options);

    if (gmd_limits_check(options, &error) < 0 || gmd_counters_check(options, &error) < 0)
        return gmd_usage_error(&gmd_command_env, "%s", error.message);

    int r = gmd_connection_open(&connection, socket, 0, &absence);
    gmd_connection_close(&connection);
    if (r == -ENAMETOOLONG)
        return gmd_fail(&absence);

    json_object *variables =
        gmd_environment_new(options, r == 0 ? connection.path : socket, &error);
    if (!variables)
        return gmd_fail(&error);
    if (r < 0 && r != -ETIMEDOUT)
        gmd_say("note: %s", absence.message);
    if (gmd_environment_is_off(r == 0 ? connection.path : socket, &error))
        gmd_say("note: %s", error.message);
    else
        gmd_cupti_notice_for_jobs(options, "in every job that gets these variables");
    gmd_warn_of_bad_modes(options, "sampled");

    json_object *answer = gmd_answer_new();
    gmd_set(answer, "environment", variables);
    if (GMD_GIVEN(options, JSON))
        gmd_answer_print(stdout, answer);
    else
        print_exports(variables);
    json_object_put(answer);
    return GMD_EXIT_OK;
}

const struct gmd_command gmd_command_env = {
    .name = "env",
    .summary = "print the variables that attach this shell's jobs",
    .usage = "[OPTION...]",
    .description = "Prints export lines for a POSIX shell. Every CUDA program that is started\n"
                   "with them reports to the daemon, now or as soon as one is there.\n"
                   "Kernels are sampled: launches are counted exactly, and times estimated.\n"
                   "--kernels on records every kernel and copy with CUPTI, which slows the job.\n",
    .examples = "  eval \"$(gpumemctl env)\"\n"
                "  gpumemctl env > /etc/profile.d/gpumem.sh\n",
    .options = GMD_OPTS_TRACING | GMD_OPTS_COUNTERS | GMD_OPTS_LIMITS | GMD_OPT(LIMIT_NVML),
    .main = env_main,
};
