#include "cli/report/report.h"

#include <errno.h>

#include "cli/render/absence.h"
#include "cli/render/allocator.h"
#include "cli/render/groups.h"
#include "cli/render/label.h"
#include "cli/render/leak_verdict.h"
#include "cli/render/oom_text.h"
#include "cli/render/roles.h"
#include "cli/report/collector.h"
#include "cli/report/detail.h"
#include "common/clock.h"
#include "common/common.h"
#include "proto/role.h"

#define DEFAULT_DETAILED 32U
#define MAX_LISTED 4096U
#define MAX_OOMS 64U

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

static json_object *gather_sum(struct gmd_report_collector *collector)
{
    Gmd__Query query = gmd_report_query(collector, GMD__TOPIC__TOPIC_TIMELINE);
    query.by = GMD__GROUPING__GROUPING_PROCESS;
    query.max_points = GMD_REPORT_MOST_POINTS;

    json_object *answer = gmd_report_ask(collector, &query);
    json_object_object_del(answer, "gpus");
    json_object_object_del(answer, "processes");
    return answer;
}

static void add(struct gmd_report_collector *collector, json_object *report, const char *name,
                json_object *value)
{
    gmd_compact(&collector->compactor, value);
    gmd_set(report, name, value);
}

static void gather_all(struct gmd_report_collector *collector, json_object *report,
                       json_object *listing)
{
    json_object *processes = gmd_field(listing, "processes");
    json_object *ooms = gmd_report_ask_about(collector, GMD__TOPIC__TOPIC_OOMS);
    size_t most = GMD_MIN(gmd_options_top(collector->options, DEFAULT_DETAILED), MAX_LISTED);
    size_t n_traced = 0;

    gmd_absence_judge_ooms(ooms, listing);
    rank(processes, gmd_field(ooms, "ooms"));
    GMD_EACH (oom, gmd_field(ooms, "ooms")) {
        gmd_set_text(oom, "growth_sentence", gmd_growth_sentence(gmd_field(oom, "growth")).text);
        gmd_report_set_sentence(oom, "refusal_sentence", gmd_oom_refusal(oom));
        gmd_report_set_sentence(oom, "allocator_verdict", gmd_oom_verdict(oom));
        GMD_EACH (advice, gmd_field(oom, "advice"))
            gmd_report_set_sentence(advice, "sentence", gmd_oom_advice(oom, advice));
        if (gmd_allocator_figures(oom))
            gmd_set(oom, "framework", gmd_report_framework(gmd_framework_of(oom)));
    }
    GMD_EACH (process, processes)
        n_traced += gmd_field_true(process, "traced");
    collector->n_detailed = GMD_MIN(n_traced, most);

    json_object *details = gmd_object_new();
    for (size_t i = 0; i < collector->n_detailed; i++) {
        json_object *process = gmd_item(processes, i);
        add(collector, details, gmd_label_id(gmd_field_int(process, "key")).text,
            gmd_report_detail(collector, process));
    }
    gmd_set(report, "details", details);
    add(collector, report, "sum", n_traced > 1 ? gather_sum(collector) : NULL);
    add(collector, report, "ooms", gmd_report_limit(ooms, "ooms", MAX_OOMS));
    add(collector, report, "devices", gmd_report_ask_about(collector, GMD__TOPIC__TOPIC_DEVICES));
    add(collector, report, "listing",
        json_object_get(gmd_report_limit(listing, "processes", MAX_LISTED)));
}

int gmd_report_gather(json_object **out, struct gmd_answer_source *source,
                      const struct gmd_options *options,
                      const struct gmd_suppressions *suppressions, struct gmd_error *error)
{
    struct gmd_report_collector collector = {.source = source,
                                             .options = options,
                                             .suppressions = suppressions,
                                             .selector = options->selector,
                                             .error = error};
    Gmd__Query query = gmd_report_query(&collector, GMD__TOPIC__TOPIC_PS);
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
        gmd_append(frameworks, gmd_report_framework(framework));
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
