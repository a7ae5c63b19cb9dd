#include "cli/report/collector.h"

#include <errno.h>
#include <stdlib.h>

#include "cli/render/groups.h"
#include "cli/render/label.h"
#include "common/common.h"

#define ALL_POINTS 16000U
#define LEAST_POINTS 400U
#define ALL_ROWS 4000U
#define MOST_ROWS 1000U

/* The detailed processes share a total, within bounds for each. */
static size_t share_of(const struct gmd_report_collector *collector, size_t total, size_t least,
                       size_t most)
{
    size_t share = total / GMD_MAX(collector->n_detailed, 1);
    return GMD_MIN(GMD_MAX(share, least), most);
}

size_t gmd_report_rows(const struct gmd_report_collector *collector)
{
    return share_of(collector, ALL_ROWS, GMD_REPORT_LEAST_ROWS, MOST_ROWS);
}

Gmd__Query gmd_report_query(struct gmd_report_collector *collector, Gmd__Topic topic)
{
    Gmd__Query query = gmd_query_from_options(topic, collector->options);
    query.selector = &collector->selector;
    query.all = true;
    query.skip_sync = true; /* Once for each process is enough; see gmd_report_detail. */
    query.max_points =
        (uint32_t)share_of(collector, ALL_POINTS, LEAST_POINTS, GMD_REPORT_MOST_POINTS);
    return query;
}

json_object *gmd_report_ask(struct gmd_report_collector *collector, const Gmd__Query *query)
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

json_object *gmd_report_ask_about(struct gmd_report_collector *collector, Gmd__Topic topic)
{
    Gmd__Query query = gmd_report_query(collector, topic);
    return gmd_report_ask(collector, &query);
}

json_object *gmd_report_limit(json_object *answer, const char *list_name, size_t n_kept)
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

void gmd_report_set_sentence(json_object *object, const char *name, char *text)
{
    gmd_set_text(object, name, text);
    free(text);
}

json_object *gmd_report_framework(const struct gmd_framework *framework)
{
    json_object *described = gmd_object_new();

    gmd_set_text(described, "key", framework->key);
    gmd_set_text(described, "name", framework->name);
    return described;
}
