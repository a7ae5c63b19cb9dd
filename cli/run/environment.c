#include "cli/run/environment.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "cli/base/paths.h"
#include "cli/run/counters.h"
#include "cli/run/kokkos.h"
#include "cli/run/limits.h"
#include "common/modes.h"
#include "common/off_switch.h"

const char *gmd_chosen_socket(const struct gmd_options *options)
{
    const char *socket = options->socket ? options->socket : getenv("GPUMEM_SOCKET");
    return socket && *socket ? socket : NULL;
}

int gmd_job_kernel_mode(const struct gmd_options *options)
{
    return gmd_parse_kernel_mode(options->kernels ? options->kernels
                                                  : getenv(GMD_KERNELS_VARIABLE));
}

void gmd_warn_of_bad_modes(const struct gmd_options *options, const char *default_kernels)
{
    const char *hooks = getenv(GMD_HOOKS_VARIABLE);

    if (gmd_job_kernel_mode(options) == -EINVAL)
        gmd_say("warning: " GMD_KERNELS_VARIABLE "=%s is not " GMD_KERNELS_EXPECTED
                "; taking it as %s",
                getenv(GMD_KERNELS_VARIABLE), default_kernels);
    if (gmd_parse_hooks_choice(hooks) == -EINVAL)
        gmd_say("warning: " GMD_HOOKS_VARIABLE "=%s is not " GMD_HOOKS_EXPECTED
                "; taking it as auto",
                hooks);
}

/* An empty value is the user's too: it says that they want no tool. */
static bool is_users(const char *name)
{
    const char *value = getenv(name);
    return value && (strpbrk(value, ";:") || strcmp(basename(value), "libgpumem.so") != 0);
}

static void add_regions(json_object *variables, const char *injector, char *const *argv)
{
    if (!is_users("NVTX_INJECTION64_PATH"))
        gmd_set_text(variables, "NVTX_INJECTION64_PATH", injector);

    /* Kokkos aborts if its two variables differ. */
    if (is_users(GMD_KOKKOS_VARIABLE) || is_users(GMD_OLD_KOKKOS_VARIABLE) ||
        (argv && gmd_kokkos_is_given_a_tool(argv)))
        return;
    gmd_set_text(variables, GMD_KOKKOS_VARIABLE, injector);
    if (getenv(GMD_OLD_KOKKOS_VARIABLE) || (argv && gmd_kokkos_is_old(argv)))
        gmd_set_text(variables, GMD_OLD_KOKKOS_VARIABLE, injector);
}

json_object *gmd_environment_new(const struct gmd_options *options, const char *socket,
                                 struct gmd_error *error)
{
    char *injector = gmd_installed_path("../lib/libgpumem.so", error);
    if (!injector)
        return NULL;

    json_object *variables = gmd_object_new();
    gmd_set_text(variables, GMD_INJECTION_VARIABLE, injector);
    add_regions(variables, injector, options->operands.items);
    free(injector);
    if (socket) {
        char *absolute = gmd_absolute_path(socket);
        gmd_set_text(variables, "GPUMEM_SOCKET", absolute);
        free(absolute);
    }
    if (options->kernels)
        gmd_set_text(variables, GMD_KERNELS_VARIABLE, options->kernels);
    if (options->stacks)
        gmd_set_text(variables, "GPUMEM_STACKS", options->stacks);
    gmd_counters_export(variables, options);
    GMD_EACH_FRAMEWORK (framework)
        if (gmd_options_ask_for(options, framework))
            gmd_set_text(variables, framework->variable, "on");
    if (gmd_limits_export(variables, options, error) < 0) {
        json_object_put(variables);
        return NULL;
    }
    return variables;
}

void gmd_environment_apply(json_object *variables)
{
    struct json_object_iter variable;
    json_object_object_foreachC (variables, variable) {
        setenv(variable.key, json_object_get_string(variable.val), 1);
    }
}

bool gmd_environment_is_off(const char *socket, struct gmd_error *error)
{
    struct gmd_off_switch off;
    bool is_off = gmd_off_switch_find(&off, socket);
    if (is_off)
        gmd_error_set(error, "%s turns tracing and limits off for new jobs", off.path);
    return is_off;
}
