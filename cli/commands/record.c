#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/commands/commands.h"
#include "cli/render/label.h"
#include "cli/render/render.h"
#include "cli/source/recorder.h"
#include "cli/source/source.h"
#include "common/clock.h"
#include "common/common.h"

static struct gmd_recorder recorder;

static void on_signal(int signal_number)
{
    (void)signal_number;
    gmd_recorder_stop(&recorder);
}

static void stop_on_signals(uint64_t after_ns)
{
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP, SIGALRM};
    /* A second one ends gpumemctl, in case the daemon or the disk hangs. */
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESETHAND | SA_RESTART};

    for (size_t i = 0; i < GMD_COUNT(signals); i++)
        if (signal(signals[i], SIG_IGN) != SIG_IGN || signals[i] != SIGHUP)
            sigaction(signals[i], &action, NULL);
    signal(SIGXFSZ, SIG_IGN);

    timer_t timer;
    if (after_ns > 0 && timer_create(CLOCK_MONOTONIC, NULL, &timer) == 0)
        timer_settime(timer, 0, &(struct itimerspec){.it_value = gmd_timespec(after_ns)}, NULL);
}

/* Without --job, the selector must mean one process. Narrows it to that, and learns its rank. */
static bool choose_process(struct gmd_options *options, uint32_t *out_rank)
{
    Gmd__Query query = gmd_query_from_options(GMD__TOPIC__TOPIC_SHOW, options);
    json_object *process = gmd_ask_once(options, &query);
    if (!process)
        return false;

    options->selector.key = (uint32_t)GMD_MAX(gmd_field_int(process, "key"), 0);
    options->selector.pid = (uint32_t)GMD_MAX(gmd_field_int(process, "pid"), 0);
    *out_rank = (uint32_t)GMD_MAX(gmd_field_int(process, "rank"), 0);
    json_object_put(process);
    return true;
}

static void report(const struct gmd_options *options)
{
    bool is_thinned = recorder.file.thinning.until_ns != 0;

    if (strcmp(recorder.file.path, "-") == 0)
        return;
    if (GMD_GIVEN(options, JSON)) {
        json_object *answer = gmd_answer_new();
        gmd_set_text(answer, "capture", recorder.file.path);
        gmd_set_int(answer, "bytes", (int64_t)recorder.file.size_bytes);
        gmd_set_bool(answer, "thinned", is_thinned);
        gmd_answer_print(stdout, answer);
        json_object_put(answer);
        return;
    }
    char *quoted = gmd_quote_capture(recorder.file.path);
    gmd_say("wrote %s%s; open it with: gpumemctl ps %s",
            gmd_label_size((int64_t)recorder.file.size_bytes).text,
            is_thinned ? ", with its older events thinned" : "", quoted);
    free(quoted);
}

static int record_to(const char *path, const struct gmd_options *options, struct gmd_error *error)
{
    int r = gmd_recorder_init(&recorder, path, options->max_size_bytes, error);
    if (r < 0)
        return r;
    stop_on_signals(options->for_ns);
    r = gmd_recorder_request(&recorder, options->socket, options->timeout_ns, &options->selector,
                             false, error);
    if (r < 0)
        return r;

    if (isatty(STDERR_FILENO) && !recorder.has_all)
        gmd_say("recording to %s; Ctrl-C stops", path);
    r = gmd_recorder_write(&recorder, error);
    if (r < 0)
        return GMD_FAIL(error, r, "%s; the capture is incomplete", error->message);
    report(options);
    return 0;
}

static int record_main(struct gmd_options *options)
{
    struct gmd_error error;
    if (!options->output)
        return gmd_usage_error(&gmd_command_record, "record needs -o CAPTURE");
    if (GMD_GIVEN(options, JSON) && gmd_capture_goes_to_stdout(options->output))
        return gmd_usage_error(&gmd_command_record, "with --json, record needs -o FILE");
    char *path = gmd_capture_path(options->output, 0, 0, &error);
    if (!path)
        return gmd_usage_error(&gmd_command_record, "%s", error.message);
    free(path);

    uint32_t rank = options->selector.rank;
    if ((!GMD_GIVEN(options, JOB) || options->selector.pid) && !choose_process(options, &rank))
        return GMD_EXIT_FAILURE;

    path = gmd_must(gmd_capture_path(options->output, options->selector.pid, rank, &error));
    int r = record_to(path, options, &error);
    gmd_recorder_deinit(&recorder);
    free(path);
    return r < 0 ? gmd_fail(&error) : GMD_EXIT_OK;
}

const struct gmd_command gmd_command_record = {
    .name = "record",
    .summary = "save a job that is already traced to a capture",
    .usage = "[PID] -o CAPTURE [OPTION...]",
    .description = "Writes what the daemon knows of a process, then all that it does, until it\n"
                   "ends, --for runs out or you press Ctrl-C. With --job it takes every process\n"
                   "of the job, later ones too, until you stop it.\n",
    .examples = "  gpumemctl record 4211 -o train.gpumem\n"
                "  gpumemctl record --job run:5f3a9c1e --for 1m -o %h.gpumem\n",
    .options = GMD_OPTS_SELECT | GMD_OPT(OUTPUT) | GMD_OPT(MAX_SIZE) | GMD_OPT(FOR),
    .operands = GMD_OPERANDS_PID,
    .main = record_main,
};
