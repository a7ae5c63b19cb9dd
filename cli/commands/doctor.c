#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/commands/commands.h"
#include "cli/doctor/doctor.h"
#include "cli/render/label.h"
#include "cli/render/render.h"
#include "cli/run/environment.h"
#include "common/clock.h"
#include "common/common.h"

/* With eight GPUs and no persistence daemon, cuInit alone takes tens of seconds. */
#define PROBE_TIMEOUT_NS (60 * GMD_SECOND)
#define INDENT 4

static const struct {
    const char *result;
    enum gmd_style style;
} styles[] = {{"ok", GMD_GOOD}, {"skipped", GMD_DIM}, {"warning", GMD_WARNING}};

static enum gmd_style style_of(json_object *finding)
{
    for (size_t i = 0; i < GMD_COUNT(styles); i++)
        if (gmd_field_is(finding, "result", styles[i].result))
            return styles[i].style;
    return GMD_BAD;
}

static void draw(struct gmd_screen *screen, json_object *answer, const struct gmd_options *options)
{
    (void)options;
    json_object *findings = gmd_field(answer, "checks");

    GMD_EACH (finding, findings) {
        gmd_screen_put(screen, GMD_BOLD, gmd_field_text(finding, "name", ""));
        gmd_screen_say(screen, style_of(finding), 0, ": %s", gmd_field_text(finding, "result", ""));
        gmd_screen_say(screen, GMD_PLAIN, INDENT, "%s", gmd_field_text(finding, "message", ""));
        if (gmd_field(finding, "cure"))
            gmd_screen_say(screen, GMD_ACCENT, INDENT, "Cure: %s",
                           gmd_field_text(finding, "cure", ""));
    }

    int64_t n_failures = (int64_t)gmd_findings_count(findings, "failed");
    int64_t n_warnings = (int64_t)gmd_findings_count(findings, "warning");
    size_t n_skipped = gmd_findings_count(findings, "skipped");
    gmd_screen_newline(screen);
    gmd_screen_say(screen,
                   n_failures   ? GMD_BAD
                   : n_warnings ? GMD_WARNING
                                : GMD_GOOD,
                   0, "%s, %s%s.", gmd_label_plural(n_failures, "failure", "failures").text,
                   gmd_label_plural(n_warnings, "warning", "warnings").text,
                   n_skipped ? gmd_label(", %zu not checked", n_skipped).text : "");
}

/* Returns NULL if there is no injector. */
static json_object *job_variables(json_object *findings, const struct gmd_doctor_daemon *daemon)
{
    struct gmd_error error;
    json_object *variables = gmd_environment_new(&daemon->options, daemon->options.socket, &error);
    if (!variables) {
        gmd_check_fail((struct gmd_check){findings, "injector"}, "install gpumemd again", "%s",
                       error.message);
        return NULL;
    }

    /* The one that real jobs load, unless that is already known to be missing. */
    const char *named = gmd_doctor_named_injector();
    if (named && access(named, R_OK) == 0)
        gmd_set_text(variables, GMD_INJECTION_VARIABLE, named);
    gmd_set_text(variables, "GPUMEM_RUN", daemon->options.selector.run);
    return variables;
}

static void check_tracing(json_object *findings, const struct gmd_probe_facts *facts,
                          const struct gmd_doctor_daemon *daemon)
{
    struct gmd_check trace = {findings, "trace"};
    struct gmd_error absence = {""};
    bool may_be_known =
        daemon->options.socket && facts->stage == GMD_PROBE_DONE && !facts->injector_failure[0];
    json_object *process = may_be_known ? gmd_doctor_await_process(daemon, &absence) : NULL;

    gmd_doctor_check_hooks(findings, process);
    if (!gmd_doctor_check_cupti(findings, facts, process))
        gmd_check_skip(trace, "%s",
                       facts->injector_failure[0]
                           ? "the injector does not load"
                           : "there are no direct hooks, and no CUPTI to trace with");
    else if (!daemon->options.socket)
        gmd_check_skip(trace, "there is no daemon to report to");
    else
        gmd_doctor_check_trace(findings, facts, daemon, process, &absence);
    json_object_put(process);
}

static void check_with_a_job(json_object *findings, struct gmd_doctor_daemon *daemon, bool is_on)
{
    struct gmd_label run = gmd_label("doctor/%d-%llu", getpid(), (unsigned long long)gmd_now_ns());
    daemon->options.selector.run = run.text;
    json_object *variables = is_on ? job_variables(findings, daemon) : NULL;
    const char *obstacle = NULL;
    if (!variables) {
        /* The driver can still be checked. */
        obstacle = is_on ? "the injector is missing" : "tracing is off";
        variables = gmd_object_new();
        unsetenv(GMD_INJECTION_VARIABLE);
    }

    struct gmd_probe probe;
    bool has_timeout = GMD_GIVEN(&daemon->options, TIMEOUT);
    gmd_probe_run(&probe, variables, has_timeout ? daemon->options.timeout_ns : PROBE_TIMEOUT_NS);
    json_object_put(variables);

    if (!gmd_doctor_check_driver(findings, &probe.facts))
        obstacle = "the driver does not work";
    if (obstacle) {
        gmd_check_skip((struct gmd_check){findings, "hooks"}, "%s", obstacle);
        gmd_check_skip((struct gmd_check){findings, "cupti"}, "%s", obstacle);
        gmd_check_skip((struct gmd_check){findings, "trace"}, "%s", obstacle);
    } else {
        check_tracing(findings, &probe.facts, daemon);
    }
    gmd_probe_end(&probe);
    gmd__selector__init(&daemon->options.selector);
}

static int doctor_main(struct gmd_options *options)
{
    json_object *findings = gmd_list_new();
    struct gmd_doctor_daemon daemon;

    bool is_on = gmd_doctor_check_environment(findings, options);
    gmd_doctor_check_socket(findings, options, &daemon);
    check_with_a_job(findings, &daemon, is_on);
    gmd_doctor_check_nvml(findings, &daemon);
    gmd_doctor_check_history(findings, &daemon);
    gmd_doctor_check_limits(findings, &daemon);
    gmd_doctor_daemon_deinit(&daemon);
    gmd_doctor_check_counters(findings, "/proc");

    bool is_healthy = gmd_findings_count(findings, "failed") == 0;
    json_object *answer = gmd_answer_new();
    gmd_set_bool(answer, "healthy", is_healthy);
    gmd_set(answer, "checks", findings);
    int status = gmd_present(options, answer, draw);
    return is_healthy ? status : GMD_EXIT_FAILURE;
}

const struct gmd_command gmd_command_doctor = {
    .name = "doctor",
    .summary = "check that tracing works here, and say how to mend what does not",
    .usage = "[OPTION...]",
    .description =
        "Checks the environment, the socket and its permissions, the driver, the hooks,\n"
        "CUPTI, NVML, the history, the default limits and the right to read counters,\n"
        "and traces a job.\n"
        "Run it where jobs run: as their user, in their shell or container.\n"
        "The exit status is 1 if a check fails, and 0 if there are only warnings.\n",
    .examples = "  gpumemctl doctor\n"
                "  srun --gpus 1 gpumemctl doctor --json\n",
    .main = doctor_main,
};
