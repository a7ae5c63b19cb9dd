#include "cli/report/report.h"

#include <errno.h>
#include <stdlib.h>

#include "cli/render/absence.h"
#include "cli/render/allocator.h"
#include "cli/render/counters.h"
#include "cli/render/groups.h"
#include "cli/render/label.h"
#include "cli/render/leak_verdict.h"
#include "cli/render/oom_text.h"
#include "cli/render/roles.h"
#include "cli/report/compact.h"
#include "common/clock.h"
#include "common/common.h"
#include "proto/role.h"

#define DEFAULT_DETAILED 32U
#define MAX_LISTED 4096U
#define MAX_OOMS 64U
#define PEAK_LINES 5U

/* The detailed processes share a total, within these bounds for each. */
struct budget {
    size_t total, least, most;
};

static const struct budget points_budget = {16000, 400, 4000};
static const struct budget rows_budget = {4000, 100, 1000};

struct collector {
    struct gmd_answer_source *source;
    const struct gmd_options *options;
    const struct gmd_suppressions *suppressions;
    struct gmd_compactor compactor;
    Gmd__Selector selector;
    size_t n_detailed;
    int failure; /* Once the source is lost, nothing more is asked. */
    struct gmd_error *error;
};

static size_t share_of(const struct collector *collector, const struct budget *budget)
{
    size_t share = budget->total / GMD_MAX(collector->n_detailed, 1);
    return GMD_MIN(GMD_MAX(share, budget->least), budget->most);
}

static Gmd__Query query_for(struct collector *collector, Gmd__Topic topic)
{
    Gmd__Query query = gmd_query_from_options(topic, collector->options);
    query.selector = &collector->selector;
    query.all = true;
    query.skip_sync = true; /* Once for each process is enough; see gather_detail. */
    query.max_points = (uint32_t)share_of(collector, &points_budget);
    return query;
}

static json_object *ask(struct collector *collector, const Gmd__Query *query)
{
    struct gmd_error error = {""};
    json_object *answer = NULL;

    int r = collector->failure
                ? 0
                : (query->topic == GMD__TOPIC__TOPIC_LEAKS ? gmd_ask_packed : gmd_ask)(
                      collector->source, query, &answer, &error);
    if (r == -ECONNRESET || r == -ETIMEDOUT || r == -EPROTO || r == -ENOMEM) {
        collector->failure = r;
        *collector->error = error;
    }
    if (!answer) {
        answer = gmd_object_new();
        gmd_set_text(answer, "refusal", error.message);
    }
    if (query->topic == GMD__TOPIC__TOPIC_TIMELINE && gmd_field_true(answer, "sampled"))
        gmd_set_text(answer, "sampled_from",
                     gmd_framework_of(gmd_item(gmd_field(answer, "processes"), 0))->name);
    return answer;
}

static json_object *ask_about(struct collector *collector, Gmd__Topic topic)
{
    Gmd__Query query = query_for(collector, topic);
    return ask(collector, &query);
}

/* Moves the list's tail into "rest", as sums, so that the whole still adds up. */
static json_object *limit(json_object *answer, const char *list_name, size_t n_kept)
{
    static const char *const sums[] = {"bytes", "count", "total_ns", "n_bad_times", "n_timed"};
    json_object *list = gmd_field(answer, list_name);
    size_t n_items = gmd_count_with_omitted(answer, list);
    if (n_items <= n_kept)
        return answer;

    json_object *rest = gmd_object_new();
    gmd_set_int(rest, "n", (int64_t)(n_items - n_kept));
    for (size_t k = 0; k < GMD_COUNT(sums); k++) {
        int64_t sum = GMD_MAX(gmd_field_int(answer, gmd_label("omitted_%s", sums[k]).text), 0);
        for (size_t i = n_kept; i < gmd_length(list); i++)
            sum = gmd_add(sum, GMD_MAX(gmd_field_int(gmd_item(list, i), sums[k]), 0));
        gmd_set_int(rest, sums[k], sum);
    }
    gmd_truncate(list, n_kept);
    gmd_set(answer, "rest", rest);
    return answer;
}

static json_object *ask_largest(struct collector *collector, Gmd__Query query, size_t n_groups)
{
    gmd_query_limit_groups(&query, n_groups);
    return limit(ask(collector, &query), "groups", n_groups);
}

static json_object *ask_stacks(struct collector *collector, Gmd__Moment at, Gmd__Grouping by,
                               bool all_frames)
{
    Gmd__Query query = query_for(collector, GMD__TOPIC__TOPIC_STACKS);
    query.at = at;
    query.by = by;
    query.all_frames = all_frames;
    return ask_largest(collector, query, share_of(collector, &rows_budget));
}

static json_object *gather_stacks_at(struct collector *collector, Gmd__Moment at)
{
    json_object *stacks = gmd_object_new();
    gmd_set(stacks, "own", ask_stacks(collector, at, GMD__GROUPING__GROUPING_STACK, false));
    gmd_set(stacks, "all", ask_stacks(collector, at, GMD__GROUPING__GROUPING_STACK, true));
    gmd_set(stacks, "places",
            ask_stacks(collector, at, GMD__GROUPING__GROUPING_REGION_LABEL, false));
    return stacks;
}

/* One for each grouping that tells any memory apart, most telling first; else the last. */
static json_object *gather_timelines(struct collector *collector)
{
    static const Gmd__Grouping groupings[] = {
        GMD__GROUPING__GROUPING_REGION,  GMD__GROUPING__GROUPING_LABEL,
        GMD__GROUPING__GROUPING_LIBRARY, GMD__GROUPING__GROUPING_STACK,
        GMD__GROUPING__GROUPING_GPU,     GMD__GROUPING__GROUPING_KIND};
    json_object *timelines = gmd_list_new();

    for (size_t i = 0; i < GMD_COUNT(groupings); i++) {
        Gmd__Query query = query_for(collector, GMD__TOPIC__TOPIC_TIMELINE);
        query.by = groupings[i];
        json_object *answer = ask(collector, &query);
        json_object_object_del(answer, "gpus");
        if (gmd_length(gmd_field(answer, "groups")) > 1 ||
            (i == GMD_COUNT(groupings) - 1 && gmd_length(timelines) == 0))
            gmd_append(timelines, answer);
        else
            json_object_put(answer);
    }
    return timelines;
}

static void set_sentence(json_object *object, const char *name, char *text)
{
    gmd_set_text(object, name, text);
    free(text);
}

static json_object *gather_leaks(struct collector *collector)
{
    json_object *answer = ask_about(collector, GMD__TOPIC__TOPIC_LEAKS);
    if (gmd_field(answer, "refusal"))
        return answer;

    struct gmd_leak_choice choice = {.top = rows_budget.least};
    collector->failure =
        gmd_suppressions_apply(collector->suppressions, answer, choice, collector->error);
    gmd_set_text(answer, "result", gmd_leak_result_name(gmd_leak_result(answer)));
    set_sentence(answer, "sentence", gmd_leak_verdict(answer));
    json_object_object_del(answer, "suppressed");
    return limit(answer, "groups", rows_budget.least);
}

/* The kernels that were measured get a list of their own, as they may be the last by time. */
static json_object *gather_kernels(struct collector *collector)
{
    size_t n_rows = share_of(collector, &rows_budget);
    json_object *answer = ask_about(collector, GMD__TOPIC__TOPIC_KERNELS);
    json_object *counters = gmd_field(answer, "counters");
    json_object *launches = gmd_field(answer, "launches");

    if (counters) {
        gmd_set(counters, "kernels", gmd_measured_kernels(gmd_field(answer, "kernels"), counters));
        limit(counters, "kernels", n_rows);
    }
    if (gmd_length(launches) > n_rows) {
        gmd_set_int(answer, "n_launches_omitted",
                    gmd_add(gmd_field_int(answer, "n_launches_omitted"),
                            (int64_t)(gmd_length(launches) - n_rows)));
        gmd_truncate(launches, n_rows);
    }
    return limit(answer, "kernels", n_rows);
}

static void add_tensor_timeline(struct collector *collector, json_object *timelines,
                                Gmd__Space space, Gmd__Grouping by, size_t min_groups)
{
    Gmd__Query query = query_for(collector, GMD__TOPIC__TOPIC_TIMELINE);
    query.space = space;
    query.by = by;

    json_object *answer = ask(collector, &query);
    json_object_object_del(answer, "gpus");
    if (gmd_length(gmd_field(answer, "groups")) >= min_groups)
        gmd_append(timelines, answer);
    else
        json_object_put(answer);
}

/* Samples have no roles, and no true peak. */
static void gather_tensors(struct collector *collector, const struct gmd_framework *framework,
                           json_object *show, json_object *allocator)
{
    bool is_exact = gmd_field_true(gmd_field(show, framework->key), "exact");
    bool has_tensors = gmd_framework_of(show) == framework && (is_exact || !framework->is_pool);
    const Gmd__Space space = GMD__SPACE__SPACE_TENSOR;
    json_object *timelines = gmd_list_new();
    Gmd__Query query = query_for(collector, GMD__TOPIC__TOPIC_STACKS);

    if (has_tensors && is_exact && !framework->is_pool)
        add_tensor_timeline(collector, timelines, space, GMD__GROUPING__GROUPING_ROLE, 2);
    add_tensor_timeline(collector, timelines, framework->parts_space, GMD__GROUPING__GROUPING_STACK,
                        0);
    gmd_set(allocator, "timelines", timelines);
    if (!has_tensors)
        return;

    add_tensor_timeline(collector, timelines, space, GMD__GROUPING__GROUPING_STACK, 1);
    query.space = space;
    query.by = GMD__GROUPING__GROUPING_STACK;
    gmd_set(allocator, "tensors", ask_largest(collector, query, rows_budget.least));
    query.at = GMD__MOMENT__MOMENT_PEAK;
    if (is_exact)
        gmd_set(allocator, "peak_tensors", ask_largest(collector, query, PEAK_LINES));
}

static json_object *describe_framework(const struct gmd_framework *framework)
{
    json_object *described = gmd_object_new();

    gmd_set_text(described, "key", framework->key);
    gmd_set_text(described, "name", framework->name);
    return described;
}

static json_object *describe_roles(void)
{
    json_object *roles = gmd_list_new();

    for (size_t i = 0; i < GMD_N_ROLES; i++) {
        const char *name = gmd_role_name(gmd_role_at(i));
        json_object *role = gmd_object_new();
        gmd_set_text(role, "name", name);
        gmd_set_text(role, "meaning", gmd_role_meaning(name));
        gmd_append(roles, role);
    }
    return roles;
}

static json_object *gather_allocators(struct collector *collector, json_object *show)
{
    json_object *allocators = gmd_list_new();

    GMD_EACH_FRAMEWORK (framework) {
        json_object *allocator = describe_framework(framework);
        set_sentence(allocator, "remark", gmd_allocator_remark(framework, show));
        json_object *state = gmd_field(show, framework->key);
        if (gmd_field_is(state, "state", "on"))
            gather_tensors(collector, framework, show, allocator);
        gmd_append(allocators, allocator);
    }
    return allocators;
}

static json_object *gather_detail(struct collector *collector, json_object *process)
{
    json_object *detail = gmd_object_new();
    collector->selector.key = (uint32_t)gmd_field_int(process, "key");

    /* Asked first: it waits for a running job's latest records. */
    json_object *show = ask_about(collector, GMD__TOPIC__TOPIC_SHOW);
    bool has_ended = gmd_field_is(show, "state", "exited");
    gmd_set(detail, "show", show);
    gmd_set(detail, "allocators", gather_allocators(collector, show));
    gmd_set(detail, "timelines", gather_timelines(collector));
    gmd_set(detail, "peak", gather_stacks_at(collector, GMD__MOMENT__MOMENT_PEAK));
    gmd_set(detail, "last",
            gather_stacks_at(collector,
                             has_ended ? GMD__MOMENT__MOMENT_EXIT : GMD__MOMENT__MOMENT_NOW));
    gmd_set(detail, "regions",
            ask_stacks(collector, GMD__MOMENT__MOMENT_PEAK, GMD__GROUPING__GROUPING_REGION, false));
    gmd_set(detail, "labels",
            ask_stacks(collector, GMD__MOMENT__MOMENT_PEAK, GMD__GROUPING__GROUPING_LABEL, false));
    gmd_set(detail, "leaks", gather_leaks(collector));
    gmd_set(detail, "kernels", gather_kernels(collector));
    collector->selector.key = 0;
    return detail;
}

static int compare_ints(int64_t a, int64_t b)
{
    return (a > b) - (a < b);
}

static int more_telling_first(const void *left, const void *right)
{
    json_object *a = *(json_object *const *)left;
    json_object *b = *(json_object *const *)right;

    int r = gmd_field_true(b, "traced") - gmd_field_true(a, "traced");
    if (r == 0) /* Only those who may see a process's stacks get its arguments. */
        r = !gmd_field(a, "arguments") - !gmd_field(b, "arguments");
    if (r == 0)
        r = gmd_field_true(b, "died_of_oom") - gmd_field_true(a, "died_of_oom");
    if (r == 0)
        r = compare_ints(gmd_sum_field(gmd_field(b, "gpus"), "peak_allocated_bytes"),
                         gmd_sum_field(gmd_field(a, "gpus"), "peak_allocated_bytes"));
    double later = gmd_field_real(a, "start_time") - gmd_field_real(b, "start_time");
    if (r == 0)
        r = (later > 0) - (later < 0);
    return r ? r : compare_ints(gmd_field_int(a, "key"), gmd_field_int(b, "key"));
}

static int fatal_then_oldest_first(const void *left, const void *right)
{
    json_object *a = *(json_object *const *)left;
    json_object *b = *(json_object *const *)right;
    double later = gmd_field_real(a, "time") - gmd_field_real(b, "time");

    int r = gmd_field_is(b, "outcome", "fatal") - gmd_field_is(a, "outcome", "fatal");
    return r ? r : (later > 0) - (later < 0);
}

/* Puts first what must outlast a limit. */
static void rank(json_object *processes, json_object *ooms)
{
    GMD_EACH (oom, ooms)
        GMD_EACH (process, gmd_field_is(oom, "outcome", "fatal") ? processes : NULL)
            if (gmd_field_int(process, "key") == gmd_field_int(oom, "key"))
                gmd_set_bool(process, "died_of_oom", true);
    json_object_array_sort(processes, more_telling_first);
    if (gmd_length(ooms) > 0)
        json_object_array_sort(ooms, fatal_then_oldest_first);
}

static json_object *gather_sum(struct collector *collector)
{
    Gmd__Query query = query_for(collector, GMD__TOPIC__TOPIC_TIMELINE);
    query.by = GMD__GROUPING__GROUPING_PROCESS;
    query.max_points = (uint32_t)points_budget.most;

    json_object *answer = ask(collector, &query);
    json_object_object_del(answer, "gpus");
    json_object_object_del(answer, "processes");
    return answer;
}

static void add(struct collector *collector, json_object *report, const char *name,
                json_object *value)
{
    gmd_compact(&collector->compactor, value);
    gmd_set(report, name, value);
}

static void gather_all(struct collector *collector, json_object *report, json_object *listing)
{
    json_object *processes = gmd_field(listing, "processes");
    json_object *ooms = ask_about(collector, GMD__TOPIC__TOPIC_OOMS);
    size_t most = GMD_MIN(gmd_options_top(collector->options, DEFAULT_DETAILED), MAX_LISTED);
    size_t n_traced = 0;

    gmd_absence_judge_ooms(ooms, listing);
    rank(processes, gmd_field(ooms, "ooms"));
    GMD_EACH (oom, gmd_field(ooms, "ooms")) {
        gmd_set_text(oom, "growth_sentence", gmd_growth_sentence(gmd_field(oom, "growth")).text);
        set_sentence(oom, "refusal_sentence", gmd_oom_refusal(oom));
        set_sentence(oom, "allocator_verdict", gmd_oom_verdict(oom));
        GMD_EACH (advice, gmd_field(oom, "advice"))
            set_sentence(advice, "sentence", gmd_oom_advice(oom, advice));
        if (gmd_allocator_figures(oom))
            gmd_set(oom, "framework", describe_framework(gmd_framework_of(oom)));
    }
    GMD_EACH (process, processes)
        n_traced += gmd_field_true(process, "traced");
    collector->n_detailed = GMD_MIN(n_traced, most);

    json_object *details = gmd_object_new();
    for (size_t i = 0; i < collector->n_detailed; i++) {
        json_object *process = gmd_item(processes, i);
        add(collector, details, gmd_label_id(gmd_field_int(process, "key")).text,
            gather_detail(collector, process));
    }
    gmd_set(report, "details", details);
    add(collector, report, "sum", n_traced > 1 ? gather_sum(collector) : NULL);
    add(collector, report, "ooms", limit(ooms, "ooms", MAX_OOMS));
    add(collector, report, "devices", ask_about(collector, GMD__TOPIC__TOPIC_DEVICES));
    add(collector, report, "listing", json_object_get(limit(listing, "processes", MAX_LISTED)));
}

int gmd_report_gather(json_object **out, struct gmd_answer_source *source,
                      const struct gmd_options *options,
                      const struct gmd_suppressions *suppressions, struct gmd_error *error)
{
    struct collector collector = {.source = source,
                                  .options = options,
                                  .suppressions = suppressions,
                                  .selector = options->selector,
                                  .error = error};
    Gmd__Query query = query_for(&collector, GMD__TOPIC__TOPIC_PS);
    json_object *listing = NULL;

    int r = gmd_ask(source, &query, &listing, error);
    if (r == 0 && gmd_length(gmd_field(listing, "processes")) == 0)
        r = GMD_FAIL(error, -ESRCH, "no process matches; see `gpumemctl ps --all`");
    if (r < 0) {
        json_object_put(listing);
        return r;
    }

    json_object *report = gmd_answer_new();
    gmd_set_text(report, "version", GMD_VERSION);
    gmd_set_int(report, "time", (int64_t)(gmd_clock_ns(CLOCK_REALTIME) / GMD_SECOND));
    gmd_set_bool(report, "is_live", options->files.n_items == 0);
    json_object *frameworks = gmd_list_new();
    GMD_EACH_FRAMEWORK (framework)
        gmd_append(frameworks, describe_framework(framework));
    gmd_set(report, "frameworks", frameworks);
    gmd_set(report, "roles", describe_roles());
    gmd_compactor_init(&collector.compactor, report);
    gather_all(&collector, report, listing);
    gmd_compactor_deinit(&collector.compactor);
    json_object_put(listing);

    if (collector.failure)
        json_object_put(report);
    else
        *out = report;
    return collector.failure;
}
