#include "cli/plot/query.h"

#include <errno.h>

#include "common/common.h"

static bool is_time(const struct gmd_time_argument *argument)
{
    return argument->kind == GMD__MOMENT__MOMENT_TIME;
}

int gmd_timeline_check_usage(const struct gmd_command *command, const struct gmd_options *options)
{
    const struct gmd_time_argument *to = &options->to;

    if (GMD_GIVEN(options, FROM) && !is_time(&options->from))
        return gmd_usage_error(command, "--from needs a time such as 90s, '10m ago' or 14:05:30");
    if (to->kind == GMD__MOMENT__MOMENT_PEAK || (is_time(to) && !to->unix_ns && !to->elapsed_ns))
        return gmd_usage_error(command, "--to needs a time after the start, such as 90s or now");
    return GMD_EXIT_OK;
}

static bool tells_apart(json_object *answer)
{
    return gmd_length(gmd_field(answer, "groups")) > 1;
}

/*
 * Asks with the most telling grouping: by process if several match, else the first of region,
 * library and stack that tells any memory apart. query->by is left at the one it took.
 */
static int ask_best(struct gmd_answer_source *source, Gmd__Query *query, json_object **out,
                    struct gmd_error *error)
{
    static const Gmd__Grouping groupings[] = {
        GMD__GROUPING__GROUPING_REGION, GMD__GROUPING__GROUPING_LABEL,
        GMD__GROUPING__GROUPING_LIBRARY, GMD__GROUPING__GROUPING_STACK};

    query->by = GMD__GROUPING__GROUPING_PROCESS;
    bool sums = query->together || (query->selector && *query->selector->gpu &&
                                    !query->selector->pid && !query->selector->has_rank);
    json_object *answer = NULL;
    int r = sums ? gmd_ask(source, query, &answer, error) : 0;
    bool is_best = gmd_length(gmd_field(answer, "processes")) > 1;

    /* Tensors have lines, and nothing else to be told apart by. */
    size_t first = query->space == GMD__SPACE__SPACE_TENSOR ? GMD_COUNT(groupings) - 1 : 0;
    for (size_t i = first; r == 0 && !is_best && i < GMD_COUNT(groupings); i++) {
        json_object_put(answer);
        answer = NULL;
        query->by = groupings[i];
        r = gmd_ask(source, query, &answer, error);
        is_best = tells_apart(answer) || query->depth > 0;
    }
    if (r == -ENOTUNIQ) {
        query->by = GMD__GROUPING__GROUPING_PROCESS;
        r = gmd_ask(source, query, &answer, error);
    }
    if (r == 0)
        *out = answer;
    return r;
}

json_object *gmd_timeline_ask(const struct gmd_options *options, uint32_t max_points)
{
    Gmd__Query query = gmd_query_from_options(GMD__TOPIC__TOPIC_TIMELINE, options);
    query.max_groups = (uint32_t)GMD_MIN(gmd_options_top(options, 0), UINT32_MAX);
    query.max_points = GMD_GIVEN(options, POINTS) ? options->points : max_points;
    query.together = gmd_options_name_whole_job(options);
    query.from_unix_ns = options->from.unix_ns;
    query.from_elapsed_ns = options->from.elapsed_ns;
    query.to_unix_ns = options->to.unix_ns;
    query.to_elapsed_ns = options->to.elapsed_ns;
    if (GMD_GIVEN(options, BY))
        return gmd_ask_once(options, &query);

    struct gmd_answer_source *source = NULL;
    struct gmd_error error;
    json_object *answer = NULL;
    if (gmd_answer_source_new(&source, options, &error) < 0 ||
        ask_best(source, &query, &answer, &error) < 0)
        gmd_fail(&error);
    gmd_answer_source_free(source);
    return answer;
}
