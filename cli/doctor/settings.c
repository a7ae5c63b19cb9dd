/* The checks that need neither the driver nor a daemon. The contracts are in checks.h. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/doctor/doctor.h"
#include "cli/run/counters.h"
#include "cli/run/environment.h"
#include "cli/run/limits.h"
#include "common/common.h"
#include "common/counter_rights.h"
#include "common/modes.h"
#include "common/text.h"

#define CORRECT_IT "correct that variable, or unset it"
#define ATTACH "run: eval \"$(gpumemctl env)\""

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

const char *gmd_doctor_named_injector(void)
{
    const char *path = variable(GMD_INJECTION_VARIABLE);
    return path && strcmp(basename(path), "libgpumem.so") == 0 ? path : NULL;
}

static void check_injection(struct gmd_check check)
{
    const char *path = variable(GMD_INJECTION_VARIABLE);

    if (!path)
        gmd_check_warn(check, "to attach every job of this shell, " ATTACH,
                       GMD_INJECTION_VARIABLE " is not set, so only 'gpumemctl run' traces jobs");
    else if (!gmd_doctor_named_injector())
        gmd_check_warn(check, "the driver loads one tool; to make it this one, " ATTACH,
                       GMD_INJECTION_VARIABLE " names another tool, %s", path);
    else if (path[0] != '/' && strchr(path, '/'))
        gmd_check_fail(check, "give the whole path, or " ATTACH,
                       GMD_INJECTION_VARIABLE "=%s leads nowhere from another folder", path);
    else if (path[0] == '/' && access(path, R_OK) < 0)
        gmd_check_fail(check, "in a container, mount the library; elsewhere, " ATTACH,
                       GMD_INJECTION_VARIABLE "=%s: %s", path, strerror(errno));
    else
        gmd_check_pass(check, "jobs of this shell load %s", path);
}

static void check_switch(struct gmd_check check, const char *name)
{
    const char *value = variable(name);
    if (value && gmd_text_switch(value) < 0)
        gmd_check_warn(check, "set it to on or off", "%s=%s is ignored", name, value);
}

static void check_switches(struct gmd_check check)
{
    check_switch(check, "GPUMEM_STACKS");
    GMD_EACH_FRAMEWORK (framework)
        if (gmd_parse_allocator_mode(variable(framework->variable)) == -EINVAL)
            gmd_check_warn(check, "set it to " GMD_ALLOCATOR_EXPECTED, "%s=%s is ignored",
                           framework->variable, variable(framework->variable));

    const char *kernels = variable(GMD_KERNELS_VARIABLE);
    int mode = gmd_parse_kernel_mode(kernels);
    if (mode == -EINVAL)
        gmd_check_warn(check, "set it to " GMD_KERNELS_EXPECTED,
                       GMD_KERNELS_VARIABLE "=%s is ignored", kernels);
    else if (mode == GMD_KERNELS_OFF)
        gmd_check_warn(check, "unset it to have kernels sampled, which needs no CUPTI",
                       GMD_KERNELS_VARIABLE "=%s leaves the kernels of this shell's jobs unseen",
                       kernels);

    const char *hooks = variable(GMD_HOOKS_VARIABLE);
    if (gmd_parse_hooks_choice(hooks) == -EINVAL)
        gmd_check_warn(check, "set it to " GMD_HOOKS_EXPECTED, GMD_HOOKS_VARIABLE "=%s is ignored",
                       hooks);
}

bool gmd_doctor_check_environment(json_object *findings, const struct gmd_options *options)
{
    struct gmd_check check = {findings, "environment"};
    const char *disable = variable("GPUMEM_DISABLE");

    check_injection(check);
    check_switches(check);

    bool is_disabled = disable && gmd_text_switch(disable) != 0;
    if (is_disabled)
        gmd_check_fail(check, "run: unset GPUMEM_DISABLE", "GPUMEM_DISABLE=%s turns tracing off",
                       disable);

    struct gmd_error error;
    if (gmd_limits_check(options, &error) < 0)
        gmd_check_fail(check, CORRECT_IT, "%s", error.message);
    if (gmd_counters_check(options, &error) < 0)
        gmd_check_warn(check, CORRECT_IT, "%s", error.message);

    bool is_off = gmd_environment_is_off(gmd_chosen_socket(options), &error);
    if (is_off)
        gmd_check_fail(check, "have whoever made that file remove it", "%s", error.message);
    return !is_disabled && !is_off;
}

void gmd_doctor_check_counters(json_object *findings, const char *proc_folder)
{
    struct gmd_check check = {findings, "counters"};

    switch (gmd_counter_rights_find(proc_folder)) {
    case GMD_COUNTER_RIGHTS_UNKNOWN:
        gmd_check_skip(check, "%s/driver/nvidia/params does not say who may read hardware counters",
                       proc_folder);
        break;
    case GMD_COUNTER_RIGHTS_EVERYONE:
        gmd_check_pass(check, "the driver lets every user read hardware counters");
        break;
    case GMD_COUNTER_RIGHTS_ADMIN:
        gmd_check_pass(check, "the driver keeps hardware counters for administrators, as you are");
        break;
    case GMD_COUNTER_RIGHTS_DENIED:
        gmd_check_warn(check, GMD_COUNTER_RIGHTS_CURE,
                       "the driver keeps hardware counters for administrators, so --metrics will "
                       "not work for you");
        break;
    }
}
