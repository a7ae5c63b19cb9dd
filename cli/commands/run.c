#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/commands/commands.h"
#include "cli/render/render.h"
#include "cli/run/run.h"
#include "cli/source/recorder.h"
#include "common/clock.h"
#include "common/map.h"
#include "common/rank.h"
#include "common/thread.h"
#include "model/ask.h"

#define UPDATE_INTERVAL_NS (10 * GMD_SECOND)
#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127

struct run {
    struct gmd_options *options; /* Its selector and socket are the run's. */
    char id[16];
    char token[40]; /* The id, a slash, and a part that other users never see. */
    char socket[GMD_SOCKET_PATH_BYTES];
    struct gmd_suppressions suppressions;
    struct gmd_results results;
    struct gmd_child job;
    struct gmd_run_watch *watch; /* NULL unless the job was set up for tracing. */
    struct gmd_holders holders;
    struct gmd_recorder recorder;
    pthread_t recorder_thread;
    bool is_limited;
    bool is_recording;
    struct gmd_error capture_error; /* The thread's, until it is joined. */
};

static void make_id(struct run *run)
{
    uint64_t seed[] = {0, gmd_clock_ns(CLOCK_REALTIME), (uint64_t)getpid()};
    if (getrandom(&seed[0], sizeof(seed[0]), GRND_NONBLOCK) < 0)
        seed[0] = gmd_now_ns();
    snprintf(run->id, sizeof(run->id), "%08x", (uint32_t)gmd_hash(seed, sizeof(seed), 0));
    snprintf(run->token, sizeof(run->token), "%s/%016llx", run->id, (unsigned long long)seed[0]);
    run->options->selector.run = run->token;
}

/*
 * Returns the job's variables. Whatever fails here, the job still runs, and the summary says so;
 * only one that would run without its limit does not, and NULL is returned.
 */
static json_object *set_up_tracing(struct run *run)
{
    struct gmd_options *options = run->options;
    struct gmd_results *results = &run->results;
    const char *socket = gmd_chosen_socket(options);
    struct gmd_error error;

    int r = gmd_own_daemon_connect(&results->keepalive, socket, options->timeout_ns, &error);
    if (r == 0) {
        memcpy(run->socket, results->keepalive.path, sizeof(run->socket));
        socket = options->socket = run->socket;
        r = gmd_results_start(results, &error);
    }

    json_object *variables = gmd_environment_is_off(socket, &error)
                                 ? NULL
                                 : gmd_environment_new(options, socket, &error);
    if (!variables && run->is_limited) {
        gmd_fail(&error);
        return NULL;
    }
    if (!variables || r < 0) {
        gmd_say("warning: %s; the job runs all the same", error.message);
        results->doubt = error;
    }
    if (!variables)
        return gmd_object_new();

    const char *other = getenv(GMD_INJECTION_VARIABLE);
    if (other && *other && strcmp(basename(other), "libgpumem.so") != 0)
        gmd_say("warning: " GMD_INJECTION_VARIABLE " named %s, which the job will not load", other);
    /* With --json, stderr is for the summary. */
    if (!GMD_GIVEN(options, JSON))
        gmd_cupti_notice_for_jobs(options, "in the job");
    gmd_set_text(variables, "GPUMEM_RUN", run->token);
    return variables;
}

/* Fails only if the file cannot be opened: that is a mistake to mend before a long job starts. */
static int prepare_recording(struct run *run, struct gmd_error *error)
{
    const struct gmd_options *options = run->options;
    uint32_t rank = 0;
    gmd_rank_from_environment(&rank);

    char *path = gmd_must(gmd_capture_path(options->output, (uint32_t)run->job.pid, rank, error));
    int r = gmd_recorder_init(&run->recorder, path, options->max_size_bytes, error);
    free(path);
    if (r < 0)
        return r;

    if (run->results.keepalive.fd < 0)
        run->capture_error = run->results.doubt;
    else if (gmd_recorder_request(&run->recorder, options->socket, options->timeout_ns,
                                  &options->selector, false, error) < 0)
        run->capture_error = *error;
    else
        run->is_recording = true;
    return 0;
}

static void *record(void *context)
{
    struct run *run = context;
    struct gmd_error error;
    if (gmd_recorder_write(&run->recorder, &error) < 0)
        run->capture_error = error;
    return NULL;
}

static void start_recording(struct run *run)
{
    int error = -gmd_thread_start(&run->recorder_thread, "gpumem-record", record, run);
    if (error) {
        gmd_error_set(&run->capture_error, "cannot start a thread: %s", strerror(error));
        gmd_connection_close(&run->recorder.connection);
        run->is_recording = false;
    }
}

/* Returns 0 once the job runs, else the exit status. */
static int start_job(struct run *run)
{
    char **argv = run->options->operands.items;
    struct gmd_error error;

    json_object *variables = set_up_tracing(run);
    if (!variables)
        return GMD_EXIT_FAILURE;
    bool needs_stdout = run->options->output && gmd_capture_goes_to_stdout(run->options->output);
    int r = gmd_child_prepare(&run->job, argv, variables, needs_stdout);
    const char *injector = gmd_field_text(variables, GMD_INJECTION_VARIABLE, NULL);
    if (r == 0 && injector)
        run->watch = gmd_run_watch_new((uint32_t)run->job.pid, injector, run->token,
                                       GMD_GIVEN(run->options, FAIL_ABOVE) ||
                                           GMD_GIVEN(run->options, ERROR_EXITCODE));
    json_object_put(variables);

    if (r == 0 && run->options->output && prepare_recording(run, &error) < 0) {
        gmd_child_cancel(&run->job);
        return gmd_fail(&error);
    }
    if (r == 0)
        r = gmd_child_start(&run->job);
    if (r < 0) {
        gmd_say("cannot run %s: %s", argv[0], strerror(-r));
        return r == -ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
    }
    gmd_run_watch_start(run->watch);
    if (run->is_recording)
        start_recording(run);
    return 0;
}

static json_object *wait_for_job(struct run *run)
{
    uint64_t start_ns = gmd_now_ns();
    /* Often at first, when launchers start their short-lived probes. */
    for (uint64_t wait_ns = GMD_SECOND; !gmd_child_wait(&run->job, wait_ns);
         wait_ns = GMD_MIN(wait_ns + GMD_SECOND / 4, UPDATE_INTERVAL_NS)) {
        gmd_results_update(&run->results);
        if (run->watch && run->watch->is_for_checks)
            gmd_holders_fetch(&run->holders, run->options);
    }

    int status = run->job.wait_status;
    double seconds = (double)(gmd_now_ns() - start_ns) / (double)GMD_SECOND;
    char seconds_text[32];
    snprintf(seconds_text, sizeof(seconds_text), "%.3f", seconds);

    const struct gmd_words *words = &run->options->operands;
    char title[GMD_TITLE_BYTES];
    gmd_title_make(title, NULL, words->items, words->n_items);

    json_object *summary = gmd_answer_new();
    gmd_set_text(summary, "run", run->id);
    gmd_set_text(summary, "command", basename(words->items[0]));
    gmd_set_text(summary, "title", *title ? title : NULL);
    gmd_set_int(summary, "exit_status", WIFEXITED(status) ? WEXITSTATUS(status) : GMD_UNKNOWN);
    gmd_set_int(summary, "signal", WIFSIGNALED(status) ? WTERMSIG(status) : GMD_UNKNOWN);
    gmd_set(summary, "seconds", gmd_must(json_object_new_double_s(seconds, seconds_text)));
    gmd_run_watch_stop(run->watch);
    gmd_results_finish(&run->results, summary);
    /* A daemon that has failed to answer is not waited for once more. */
    if (gmd_field_true(summary, "complete"))
        gmd_holders_fetch(&run->holders, run->options);
    gmd_unseen_add(summary, run->watch, &run->holders);
    return summary;
}

static void finish_capture(struct run *run, json_object *summary, bool has_failed)
{
    char *path = NULL;

    if (run->is_recording) {
        gmd_recorder_stop(&run->recorder);
        pthread_join(run->recorder_thread, NULL);
        if (run->recorder.file.size_bytes > 0)
            path = gmd_must(strdup(run->recorder.file.path));
    }
    if (!path && has_failed && gmd_length(gmd_field(summary, "processes")) > 0) {
        struct gmd_error error;
        path = gmd_failure_capture_save(run->options, &error);
        if (!path && !run->capture_error.message[0])
            run->capture_error = error;
    }
    gmd_set_text(summary, "capture", path);
    gmd_set_bool(summary, "capture_thinned", run->recorder.file.thinning.until_ns != 0);
    gmd_set_text(summary, "capture_error",
                 run->capture_error.message[0] ? run->capture_error.message : NULL);
    free(path);
}

/* In one write, so that the summaries of ranks that share a stderr do not mix. */
static void print_summary(json_object *summary, const struct gmd_options *options)
{
    char *text = NULL;
    size_t length = 0;
    struct gmd_screen screen;

    gmd_screen_init(&screen, stderr);
    screen.file = gmd_must(open_memstream(&text, &length));
    if (GMD_GIVEN(options, JSON))
        gmd_answer_print(screen.file, summary);
    else
        gmd_draw_summary(&screen, summary, options);
    gmd_screen_deinit(&screen);
    fclose(screen.file);
    fwrite(text, 1, length, stderr);
    free(text);
}

static int finish_job(struct run *run)
{
    json_object *summary = wait_for_job(run);
    int status = gmd_child_exit_status(&run->job);

    if (!gmd_checks_judge(summary, run->options) && status == 0)
        status = run->options->error_exitcode ? run->options->error_exitcode : GMD_EXIT_FAILURE;
    finish_capture(run, summary, status != 0);
    print_summary(summary, run->options);
    json_object_put(summary);
    return status;
}

static int check_usage(const struct gmd_options *options)
{
    const struct gmd_command *command = &gmd_command_run;
    if (options->operands.n_items == 0)
        return gmd_usage_error(command, "run needs a program");
    if ((options->given & GMD_OPTS_SUPPRESS) && !GMD_GIVEN(options, ERROR_EXITCODE))
        return gmd_usage_error(command, "suppressions need --error-exitcode, which checks leaks");

    struct gmd_error error;
    char *path = gmd_capture_path(options->output ? options->output : "", 0, 0, &error);
    int status = path ? GMD_EXIT_OK : gmd_usage_error(command, "%s", error.message);
    free(path);
    return status;
}

static int take_checked_space(struct gmd_options *options)
{
    options->checked_space = options->space;
    options->space = GMD__SPACE__SPACE_DEVICE;
    if (GMD_GIVEN(options, SPACE) && !GMD_GIVEN(options, FAIL_ABOVE))
        return gmd_usage_error(&gmd_command_run, "--space needs --fail-above");
    if (options->checked_space != GMD__SPACE__SPACE_DEVICE &&
        options->checked_space != GMD__SPACE__SPACE_FOOTPRINT &&
        options->checked_space != GMD__SPACE__SPACE_TENSOR)
        return gmd_usage_error(&gmd_command_run,
                               "--fail-above takes --space device, footprint or tensor");
    return GMD_EXIT_OK;
}

static int run_main(struct gmd_options *options)
{
    if (take_checked_space(options) != GMD_EXIT_OK)
        return GMD_EXIT_USAGE;

    int status = check_usage(options);
    if (status != GMD_EXIT_OK)
        return status;

    struct gmd_error error;
    int r = gmd_limits_check(options, &error);
    if (r < 0 || gmd_counters_check(options, &error) < 0)
        return gmd_usage_error(&gmd_command_run, "%s", error.message);

    gmd_warn_of_bad_modes(options, "on");
    if (gmd_job_kernel_mode(options) < 0)
        options->kernels = "on";

    struct run run = {.options = options, .is_limited = r > 0};
    make_id(&run);
    gmd_results_init(&run.results, options,
                     GMD_GIVEN(options, ERROR_EXITCODE) ? &run.suppressions : NULL);

    if (gmd_suppressions_init(&run.suppressions, options, &error) < 0)
        status = gmd_fail(&error);
    else
        status = start_job(&run);
    bool has_run = status == 0;
    if (has_run)
        status = finish_job(&run);

    gmd_recorder_deinit(&run.recorder);
    gmd_results_deinit(&run.results);
    gmd_run_watch_free(run.watch);
    json_object_put(run.holders.rows);
    gmd_suppressions_deinit(&run.suppressions);
    if (has_run)
        gmd_child_forward_death(&run.job);
    return status;
}

const struct gmd_command gmd_command_run = {
    .name = "run",
    .summary = "trace a program and its children, and print a summary",
    .usage = "[OPTION...] -- PROGRAM [ARGUMENT...]",
    .description = "Runs the program with tracing on, and starts a daemon if none is there.\n"
                   "Signals and the exit status pass through, and the summary goes to stderr.\n"
                   "If the job fails, a capture is kept. The checks of --fail-above and\n"
                   "--error-exitcode also fail when the figures are unknown. --fail-above\n"
                   "checks allocated bytes; with --space footprint all that the driver held, and\n"
                   "with --space tensor PyTorch's live tensors.\n"
                   "Every kernel and copy is recorded with CUPTI, which slows the job;\n"
                   "--kernels sampled only counts launches and estimates their times.\n",
    .examples = "  gpumemctl run -- python train.py\n"
                "  srun gpumemctl run -o captures/%h-%r.gpumem -- ./solver\n"
                "  gpumemctl run --memory-limit 20G --sm-limit 50 -- python serve.py\n"
                "  gpumemctl run --metrics memory --kernel gemm --launch-count 10 -- ./solver\n"
                "  gpumemctl run --error-exitcode 9 --fail-above 20G -- ./tests\n",
    .options = GMD_OPT(OUTPUT) | GMD_OPT(MAX_SIZE) | GMD_OPTS_TRACING | GMD_OPTS_COUNTERS |
               GMD_OPTS_LIMITS | GMD_OPT(LIMIT_NVML) | GMD_OPT(ERROR_EXITCODE) |
               GMD_OPT(FAIL_ABOVE) | GMD_OPT(SPACE) | GMD_OPTS_SUPPRESS,
    .operands = GMD_OPERANDS_PROGRAM,
    .main = run_main,
};
