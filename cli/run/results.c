#include "cli/run/results.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "cli/render/counters.h"
#include "cli/render/groups.h"
#include "cli/render/label.h"
#include "cli/render/leak_verdict.h"
#include "cli/run/counter_sums.h"
#include "cli/run/counters.h"
#include "cli/source/source.h"
#include "common/clock.h"
#include "common/common.h"

#define TOP_KERNELS 5U
#define SETTLE_STEP_MS 20
/* A launcher's workers often end just after it does. */
#define STRAGGLER_WAIT_NS GMD_SECOND

void gmd_results_init(struct gmd_results *results, const struct gmd_options *options,
                      const struct gmd_suppressions *suppressions)
{
    *results = (struct gmd_results){
        .options = options,
        .suppressions = suppressions,
        .keepalive.fd = -1,
        .ended = gmd_object_new(),
        .running = gmd_list_new(),
        .ooms = gmd_object_new(),
        .kernels = gmd_object_new(),
    };
}

void gmd_results_deinit(struct gmd_results *results)
{
    gmd_connection_close(&results->keepalive);
    json_object_put(results->ended);
    json_object_put(results->running);
    json_object_put(results->ooms);
    json_object_put(results->kernels);
    json_object_put(results->counters);
}

int gmd_results_start(struct gmd_results *results, struct gmd_error *error)
{
    Gmd__Query query = gmd_query_from_options(GMD__TOPIC__TOPIC_OOMS, results->options);
    struct gmd_buffer answer = {0};
    int r = gmd_connection_ask(&results->keepalive, &query, &answer, error);
    gmd_buffer_deinit(&answer);
    if (r < 0)
        gmd_connection_close(&results->keepalive);
    return r;
}

static void check_keepalive(struct gmd_results *results)
{
    struct gmd_connection *keepalive = &results->keepalive;
    if (keepalive->fd >= 0 &&
        poll(&(struct pollfd){.fd = keepalive->fd, .events = POLLRDHUP}, 1, 0) > 0) {
        gmd_connection_close(keepalive);
        gmd_error_set(&results->doubt, "the daemon went away while the job ran");
    }

    struct gmd_error ignored;
    if (keepalive->fd < 0 && gmd_connection_open(keepalive, results->options->socket,
                                                 results->options->timeout_ns, &ignored) == 0)
        gmd_results_start(results, &ignored);
}

/* Keys alone will not do: a restarted daemon gives them out again. */
static struct gmd_label identify(json_object *object, const char *time_field)
{
    return gmd_label("%s/%s/%.6f", gmd_label_id(gmd_field_int(object, "key")).text,
                     gmd_label_id(gmd_field_int(object, "pid")).text,
                     gmd_field_real(object, time_field));
}

/* A refusal leaves *out NULL, for unknown. Only a daemon that is gone or silent is an error. */
static int ask_about(struct gmd_answer_source *source, json_object *process, Gmd__Topic topic,
                     json_object **out, struct gmd_error *error)
{
    Gmd__Selector selector = GMD__SELECTOR__INIT;
    selector.key = (uint32_t)gmd_field_int(process, "key");
    Gmd__Query query = GMD__QUERY__INIT;
    query.topic = topic;
    query.selector = &selector;

    int r = gmd_ask_packed(source, &query, out, error);
    return r == -ETIMEDOUT || r == -ECONNRESET ? r : 0;
}

static void sum_kernel(json_object *sums, json_object *kernel, json_object *counters)
{
    static const char *const figures[] = {"count", "total_ns", "n_bad_times", "n_timed"};
    const char *name = gmd_field_text(kernel, "name", "?");
    json_object *sum = gmd_field(sums, name);

    if (!sum) {
        sum = gmd_object_new();
        gmd_share(sum, kernel, "name");
        gmd_share(sum, kernel, "is_graph");
        gmd_share(sum, kernel, "graph_kernels");
        gmd_set(sums, name, sum);
    }
    for (size_t i = 0; i < GMD_COUNT(figures); i++) {
        int64_t before = gmd_field(sum, figures[i]) ? gmd_field_int(sum, figures[i]) : 0;
        gmd_set_int(sum, figures[i],
                    gmd_add(before, GMD_MAX(gmd_field_int(kernel, figures[i]), 0)));
    }
    bool is_estimated = gmd_field_true(sum, "estimated") || gmd_field_true(kernel, "estimated");
    gmd_set_bool(sum, "estimated", is_estimated);
    if (is_estimated && gmd_field_int(sum, "n_timed") == 0)
        gmd_set(sum, "total_ns", NULL);
    gmd_sum_metrics(sum, kernel, counters);
}

static void keep_kernels(struct gmd_results *results, json_object *process, json_object *answer)
{
    json_object *kernels = gmd_field(answer, "kernels");
    bool is_known = kernels && (gmd_length(kernels) > 0 || gmd_field_true(answer, "complete"));
    bool is_estimated = gmd_field_true(answer, "estimated");
    bool has_time =
        !is_estimated || gmd_length(kernels) == 0 || gmd_sum_known(kernels, "n_timed") > 0;

    gmd_set_int(process, "n_launches", is_known ? gmd_sum_field(kernels, "count") : GMD_UNKNOWN);
    gmd_set_int(process, "kernel_ns",
                is_known && has_time ? gmd_sum_known(kernels, "total_ns") : GMD_UNKNOWN);
    gmd_set_int(process, "n_bad_times",
                is_known ? gmd_sum_known(kernels, "n_bad_times") : GMD_UNKNOWN);
    gmd_set_bool(process, "estimated", is_estimated);
    GMD_EACH (kernel, kernels)
        sum_kernel(results->kernels, kernel, gmd_field(answer, "counters"));
    gmd_sum_counters(&results->counters, gmd_field(answer, "counters"));
    gmd_share(process, answer, "counters");
    gmd_truncate(kernels, TOP_KERNELS);
    gmd_set(process, "kernels", is_known ? json_object_get(kernels) : NULL);
}

/* Growth is told of unasked. What was merely never freed is left to the check. */
static int add_leaks(struct gmd_results *results, struct gmd_answer_source *source,
                     json_object *process, struct gmd_error *error)
{
    static const struct gmd_suppressions no_rules;
    const struct gmd_suppressions *rules = results->suppressions;
    struct gmd_leak_choice choice = {.top = gmd_groups_wanted(results->options, GMD_DEFAULT_GROUPS),
                                     .lists_suppressed = GMD_GIVEN(results->options, JSON),
                                     .only_growth = !rules};
    json_object *leaks = NULL;

    int r = ask_about(source, process, GMD__TOPIC__TOPIC_LEAKS, &leaks, error);
    if (leaks)
        r = gmd_suppressions_apply(rules ? rules : &no_rules, leaks, choice, error);
    if (r < 0 || !leaks) {
        json_object_put(leaks);
        if (rules)
            gmd_set(process, "leaks", NULL);
        return r;
    }

    json_object_object_del(leaks, "schema");
    if (rules || gmd_length(gmd_field(leaks, "groups")) > 0)
        gmd_set(process, "leaks", leaks);
    else
        json_object_put(leaks);
    return r;
}

static int add_details(struct gmd_results *results, struct gmd_answer_source *source,
                       json_object *process, struct gmd_error *error)
{
    json_object *kernels = NULL;

    int r = add_leaks(results, source, process, error);
    if (r == 0)
        r = ask_about(source, process, GMD__TOPIC__TOPIC_KERNELS, &kernels, error);
    keep_kernels(results, process, kernels);
    json_object_put(kernels);
    return r;
}

static int fetch_processes(struct gmd_results *results, struct gmd_answer_source *source,
                           struct gmd_error *error)
{
    Gmd__Query query = gmd_query_from_options(GMD__TOPIC__TOPIC_PS, results->options);
    query.all = true;
    json_object *answer = NULL;

    int r = gmd_ask(source, &query, &answer, error);
    gmd_truncate(results->running, 0);
    GMD_EACH (process, gmd_field(answer, "processes")) {
        struct gmd_label identity = identify(process, "start_time");
        if (gmd_field_is(process, "state", "running")) {
            gmd_append(results->running, json_object_get(process));
        } else if (r == 0 && !gmd_field(results->ended, identity.text)) {
            r = add_details(results, source, process, error);
            if (r == 0)
                gmd_set(results->ended, identity.text, json_object_get(process));
        }
    }
    json_object_put(answer);
    return r;
}

static int fetch_ooms(struct gmd_results *results, struct gmd_answer_source *source,
                      struct gmd_error *error)
{
    Gmd__Query query = gmd_query_from_options(GMD__TOPIC__TOPIC_OOMS, results->options);
    json_object *answer = NULL;

    int r = gmd_ask(source, &query, &answer, error);
    GMD_EACH (oom, gmd_field(answer, "ooms"))
        gmd_set(results->ooms, identify(oom, "time").text, json_object_get(oom));
    json_object_put(answer);
    return r;
}

void gmd_results_update(struct gmd_results *results)
{
    struct gmd_answer_source *source = NULL;
    struct gmd_error ignored; /* The next pass tries again, and the last one reports. */

    check_keepalive(results);
    if (gmd_answer_source_new(&source, results->options, &ignored) == 0 &&
        fetch_processes(results, source, &ignored) == 0)
        fetch_ooms(results, source, &ignored);
    gmd_answer_source_free(source);
}

/* A process that is gone and still listed as running has records that the daemon must yet read. */
static bool should_wait(const struct gmd_results *results, uint64_t waited_ns)
{
    GMD_EACH (process, results->running) {
        int64_t pid = gmd_field_int(process, "namespace_pid");
        if (pid <= 0)
            pid = gmd_field_int(process, "pid");
        bool is_gone = pid > 0 && kill((pid_t)pid, 0) < 0 && errno == ESRCH;
        if (waited_ns < (is_gone ? results->options->timeout_ns : STRAGGLER_WAIT_NS))
            return true;
    }
    return false;
}

static int fetch_last(struct gmd_results *results, struct gmd_answer_source *source,
                      struct gmd_error *error)
{
    uint64_t start_ns = gmd_now_ns();
    int r;

    while ((r = fetch_processes(results, source, error)) == 0 &&
           should_wait(results, gmd_now_ns() - start_ns))
        poll(NULL, 0, SETTLE_STEP_MS);
    GMD_EACH (process, results->running)
        if (r == 0)
            r = add_details(results, source, process, error);
    return r == 0 ? fetch_ooms(results, source, error) : r;
}

static int compare_field(const void *left, const void *right, const char *name)
{
    double a = gmd_field_real(*(json_object *const *)left, name);
    double b = gmd_field_real(*(json_object *const *)right, name);
    a = a >= 0 ? a : -1;
    b = b >= 0 ? b : -1;
    return (a > b) - (a < b);
}

static int by_rank(const void *left, const void *right)
{
    int order = compare_field(left, right, "rank");
    return order ? order : compare_field(left, right, "start_time");
}

static int by_last_failure(const void *left, const void *right)
{
    return compare_field(left, right, "last_time");
}

static int by_time_taken(const void *left, const void *right)
{
    int order = -compare_field(left, right, "total_ns");
    return order ? order : -compare_field(left, right, "count");
}

static json_object *sorted_values(json_object *object, int (*compare)(const void *, const void *))
{
    json_object *list = gmd_list_new();
    struct json_object_iter entry;
    json_object_object_foreachC (object, entry) {
        gmd_append(list, json_object_get(entry.val));
    }
    json_object_array_sort(list, compare);
    return list;
}

/* A process that gave no word of its counters may have run kernels that were wanted. */
static void add_counters(struct gmd_results *results, json_object *summary, json_object *kernels)
{
    json_object *counters = results->counters;
    const char *doubt = results->doubt.message[0] ? results->doubt.message : NULL;
    struct json_object_iter process;

    json_object_object_foreachC (results->ended, process) {
        if (!doubt && !gmd_field(process.val, "counters") && gmd_counters_wanted(results->options))
            doubt = gmd_field_text(process.val, "untraced_reason",
                                   "a process did not report them; GPUMEM_METRICS may not have "
                                   "reached it");
    }
    if (!counters && doubt && gmd_counters_wanted(results->options))
        counters = results->counters = gmd_object_new();
    if (counters && doubt && !gmd_field(counters, "incomplete_reason")) {
        gmd_set_bool(counters, "complete", false);
        gmd_set_text(counters, "incomplete_reason", doubt);
    }
    if (counters)
        gmd_set(counters, "kernels", gmd_measured_kernels(kernels, counters));
    gmd_set(summary, "counters", json_object_get(counters));
}

/* NULL if there is no answer: the summary then has no job. */
static json_object *fetch_jobs(const struct gmd_results *results, struct gmd_answer_source *source)
{
    Gmd__Query query = gmd_query_from_options(GMD__TOPIC__TOPIC_JOBS, results->options);
    query.all = true;
    json_object *answer = NULL;
    struct gmd_error ignored;

    return gmd_ask(source, &query, &answer, &ignored) == 0 ? answer : NULL;
}

/* A Slurm job may have had other processes, and the daemon may have forgotten some of the run's. */
static json_object *job_of_exactly(json_object *jobs, json_object *processes)
{
    json_object *job = gmd_length(jobs) == 1 ? gmd_item(jobs, 0) : NULL;
    return gmd_field_int(job, "n_processes") == (int64_t)gmd_length(processes) ? job : NULL;
}

void gmd_results_finish(struct gmd_results *results, json_object *summary)
{
    struct gmd_answer_source *source = NULL;
    struct gmd_error error;

    /* On a new connection, which the daemon accepts after those of all the job's processes. */
    int r = gmd_answer_source_new(&source, results->options, &error);
    if (r == 0)
        r = fetch_last(results, source, &error);
    else
        gmd_truncate(results->running, 0);
    json_object *jobs = r == 0 ? fetch_jobs(results, source) : NULL;
    gmd_answer_source_free(source);

    if (results->keepalive.fd >= 0)
        check_keepalive(results);
    if (r < 0 && !results->doubt.message[0])
        results->doubt = error;

    GMD_EACH (process, results->running)
        gmd_set(results->ended, identify(process, "start_time").text, json_object_get(process));
    json_object *kernels = sorted_values(results->kernels, by_time_taken);
    add_counters(results, summary, kernels);
    gmd_truncate(kernels, TOP_KERNELS);

    const char *doubt = results->doubt.message[0] ? results->doubt.message : NULL;
    gmd_set_bool(summary, "complete", !doubt);
    gmd_set_text(summary, "incomplete_reason", doubt);
    json_object *processes = sorted_values(results->ended, by_rank);
    gmd_set(summary, "processes", processes);
    gmd_set(summary, "job",
            doubt ? NULL : json_object_get(job_of_exactly(gmd_field(jobs, "jobs"), processes)));
    json_object_put(jobs);
    gmd_set(summary, "kernels", kernels);
    gmd_set(summary, "ooms", sorted_values(results->ooms, by_last_failure));
}
