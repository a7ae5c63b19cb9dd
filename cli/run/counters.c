#include "cli/run/counters.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <regex.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/metrics/chips.h"
#include "common/clock.h"
#include "common/common.h"
#include "counters/metrics/metrics.h"

enum setting {
    METRICS,
    KERNEL,
    LAUNCH_SKIP,
    LAUNCH_COUNT,
    N_SETTINGS
};

static const struct {
    const char *option;
    const char *variable;
} settings[N_SETTINGS] = {
    {"--metrics", "GPUMEM_METRICS"},
    {"--kernel", "GPUMEM_METRICS_KERNEL"},
    {"--launch-skip", "GPUMEM_METRICS_LAUNCH_SKIP"},
    {"--launch-count", "GPUMEM_METRICS_LAUNCH_COUNT"},
};

/* With no GPU in sight, a name passes if one of these has it. The first words the refusal. */
static const char *const usual_chips[] = {"GH100", "GB100", "GB202", "AD102",
                                          "GA100", "GA102", "TU104", "GV100"};

struct verdict {
    int r; /* -EINVAL refuses the names; another errno says that they could not be checked. */
    struct gmd_error error;
};

static const char *given(const struct gmd_options *options, enum setting setting)
{
    const char *const values[N_SETTINGS] = {options->metrics, options->kernel, options->launch_skip,
                                            options->launch_count};
    return values[setting];
}

static const char *in_force(const struct gmd_options *options, enum setting setting)
{
    const char *value =
        given(options, setting) ? given(options, setting) : getenv(settings[setting].variable);
    return value && *value ? value : NULL;
}

static const char *origin(const struct gmd_options *options, enum setting setting)
{
    return given(options, setting) ? settings[setting].option : settings[setting].variable;
}

const char *gmd_counters_wanted(const struct gmd_options *options)
{
    return in_force(options, METRICS);
}

static int check_pattern(const struct gmd_options *options, struct gmd_error *error)
{
    const char *pattern = in_force(options, KERNEL);
    regex_t regex;
    char cause[128];

    if (!pattern)
        return 0;
    int code = regcomp(&regex, pattern, REG_EXTENDED | REG_NOSUB);
    if (code == 0) {
        regfree(&regex);
        return 0;
    }
    regerror(code, &regex, cause, sizeof(cause));
    return GMD_FAIL(error, -EINVAL, "%s needs a regular expression, not '%s': %s",
                    origin(options, KERNEL), pattern, cause);
}

static int check_number(const struct gmd_options *options, enum setting setting, unsigned lowest,
                        struct gmd_error *error)
{
    const char *text = in_force(options, setting);

    if (!text || (!text[strspn(text, "0123456789")] && strtoull(text, NULL, 10) >= lowest &&
                  strtoull(text, NULL, 10) <= INT64_MAX))
        return 0;
    return GMD_FAIL(error, -EINVAL, "%s needs a whole number from %u up, not '%s'",
                    origin(options, setting), lowest, text);
}

static struct verdict try_names(void *cupti, const char *chip, const char *names)
{
    struct gmd_catalogue *catalogue = NULL;
    struct gmd_metric_plan *plan = NULL;
    struct verdict verdict = {0};

    if (cupti)
        verdict.r = gmd_catalogue_new(&catalogue, cupti, chip, NULL, &verdict.error);
    if (verdict.r == 0)
        verdict.r = gmd_metric_plan_new(&plan, catalogue, names, &verdict.error);
    gmd_metric_plan_free(plan);
    gmd_catalogue_free(catalogue);
    return verdict;
}

static struct verdict ask_cupti(const char *names, const char *program)
{
    struct gmd_chips chips;
    struct gmd_error error;
    struct verdict first = {0};
    bool is_wrong_anywhere = try_names(NULL, NULL, names).r < 0;

    if (gmd_chips_find(&chips, NULL, program, &error) < 0) {
        first.r = GMD_FAIL(&first.error, -ENOENT, "%s", error.message);
        return first;
    }
    for (size_t i = 0; i < (chips.n_names ? chips.n_names : GMD_COUNT(usual_chips)); i++) {
        struct verdict verdict =
            try_names(chips.cupti, chips.n_names ? chips.names[i] : usual_chips[i], names);
        if (verdict.r == 0 || is_wrong_anywhere)
            return verdict;
        if (i == 0)
            first = verdict;
    }
    return first;
}

/* In a child, so that the job's parent holds neither CUDA nor CUPTI, and outlives their faults. */
static struct verdict ask_apart(const char *names, const struct gmd_options *options)
{
    struct verdict verdict = {-EIO, {"the driver or CUPTI did not answer"}};
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return verdict;
    pid_t child = fork();
    if (child == 0) {
        verdict = ask_cupti(names, options->operands.items ? options->operands.items[0] : NULL);
        _exit(write(ends[1], &verdict, sizeof(verdict)) < 0);
    }
    close(ends[1]);

    struct pollfd wait = {.fd = ends[0], .events = POLLIN};
    struct verdict answer;
    if (poll(&wait, 1, (int)GMD_MIN(options->timeout_ns / GMD_MS, INT_MAX)) <= 0) {
        /* It may be stuck in the driver, where even this cannot end it, so nobody waits. */
        if (child > 0)
            kill(child, SIGKILL);
    } else if (child > 0) {
        if (read(ends[0], &answer, sizeof(answer)) == sizeof(answer))
            verdict = answer;
        waitpid(child, NULL, 0);
    }
    close(ends[0]);
    return verdict;
}

/* CUPTI's own names, which have two underscores, and those that do not go with every other. */
static bool only_cupti_can_tell(const char *names)
{
    return strstr(names, "__") || strstr(names, "pcie_") || strstr(names, "nvlink_");
}

static int check_names(const struct gmd_options *options, struct gmd_error *error)
{
    const char *names = in_force(options, METRICS);
    struct verdict own = try_names(NULL, NULL, names);

    /* Starting CUDA is slow. A refusal is worth it, to offer CUPTI's names too. */
    struct verdict verdict =
        own.r < 0 || only_cupti_can_tell(names) ? ask_apart(names, options) : own;
    if (verdict.r < 0 && verdict.r != -EINVAL) {
        if (own.r == 0)
            gmd_say("warning: the metrics' names are not checked: %s", verdict.error.message);
        verdict = own;
    }
    if (verdict.r < 0)
        return GMD_FAIL(error, -EINVAL, "%s: %s", origin(options, METRICS), verdict.error.message);
    return 0;
}

int gmd_counters_check(const struct gmd_options *options, struct gmd_error *error)
{
    if (!gmd_counters_wanted(options)) {
        for (enum setting setting = KERNEL; setting < N_SETTINGS; setting++)
            if (given(options, setting))
                return GMD_FAIL(error, -EINVAL, "%s chooses what --metrics measures, and needs it",
                                settings[setting].option);
        return 0;
    }

    if (options->sm_limit_percent)
        return GMD_FAIL(error, -EINVAL,
                        "%s does not go with --sm-limit, which cannot see a replay's time",
                        origin(options, METRICS));
    int r = check_pattern(options, error);
    if (r == 0)
        r = check_number(options, LAUNCH_SKIP, 0, error);
    if (r == 0)
        r = check_number(options, LAUNCH_COUNT, 1, error);
    return r == 0 ? check_names(options, error) : r;
}

void gmd_counters_export(json_object *variables, const struct gmd_options *options)
{
    for (enum setting setting = METRICS; setting < N_SETTINGS; setting++)
        if (given(options, setting))
            gmd_set_text(variables, settings[setting].variable, given(options, setting));
}
