#include <pthread.h>

#include "cli/analysis/analysis.h"
#include "cli/commands/commands.h"
#include "cli/render/groups.h"
#include "cli/render/render.h"
#include "cli/render/stacks.h"
#include "cli/render/table.h"
#include "cli/run/checks.h"
#include "cli/source/source.h"
#include "proto/role.h"

static struct gmd_label figures(json_object *group, json_object *answer)
{
    (void)answer;
    int64_t count = gmd_field_int(group, "count");
    struct gmd_label counted = {""};

    if (count != GMD_UNKNOWN)
        counted = gmd_label(", count %s%s", count >= 0 ? "+" : "", gmd_label_count(count).text);
    return gmd_label("%s (%s -> %s%s)", gmd_label_change(gmd_field_int(group, "bytes")).text,
                     gmd_label_size_of(group, "before_bytes").text,
                     gmd_label_size_of(group, "after_bytes").text, counted.text);
}

static void draw_roles(struct gmd_screen *screen, json_object *answer)
{
    static const struct gmd_column columns[] = {{.title = "ROLE"},
                                                {"BEFORE", .right = true},
                                                {"AFTER", .right = true},
                                                {"CHANGE", .right = true}};
    struct gmd_table table = GMD_TABLE_INIT(columns);

    for (size_t i = 0; i < GMD_N_ROLES; i++) {
        const char *role = gmd_role_name(gmd_role_at(i));
        int64_t before = gmd_field_int(gmd_field(gmd_field(answer, "before"), "roles"), role);
        int64_t after = gmd_field_int(gmd_field(gmd_field(answer, "after"), "roles"), role);
        if (before <= 0 && after <= 0)
            continue;
        gmd_table_add(&table, GMD_PLAIN, role);
        gmd_table_add(&table, GMD_PLAIN, gmd_label_size(before).text);
        gmd_table_add(&table, GMD_PLAIN, gmd_label_size(after).text);
        gmd_table_add(&table, GMD_BOLD,
                      after == before ? "none" : gmd_label_change(after - before).text);
    }
    gmd_screen_newline(screen);
    gmd_table_finish(&table, screen);
    gmd_draw_small_tensors_note(screen, gmd_field(answer, "after"));
}

static void draw(struct gmd_screen *screen, json_object *answer, const struct gmd_options *options)
{
    json_object *before = gmd_field(answer, "before");
    json_object *after = gmd_field(answer, "after");
    json_object *groups = gmd_field(answer, "groups");
    struct gmd_group_view view = {
        .figures = figures,
        .top = gmd_options_top(options, GMD_DEFAULT_GROUPS),
        .all_frames = GMD_GIVEN(options, ALL_FRAMES),
    };

    gmd_screen_say(screen, GMD_PLAIN, 0, "Before  %s", gmd_stacks_title(before).text);
    gmd_draw_doubts(screen, before);
    gmd_screen_say(screen, GMD_PLAIN, 0, "After   %s", gmd_stacks_title(after).text);
    gmd_draw_doubts(screen, after);
    gmd_screen_say(screen, GMD_BOLD, 0, "Change  %s",
                   gmd_count_with_omitted(answer, groups) > 0
                       ? gmd_label_change(gmd_field_int(answer, "bytes")).text
                       : "none");
    if (gmd_field_is(answer, "by", "role"))
        draw_roles(screen, answer);
    else
        gmd_draw_groups(screen, groups, answer, &view);
    gmd_draw_checks(screen, gmd_field(answer, "checks"));
}

static int present(const struct gmd_options *options, json_object *before, json_object *after)
{
    size_t top = gmd_groups_wanted(options, GMD_DEFAULT_GROUPS);
    struct gmd_error error;
    json_object *answer = NULL;

    if (before && after && gmd_difference_new(&answer, before, after, top, &error) < 0)
        gmd_fail(&error);
    json_object_put(before);
    json_object_put(after);
    gmd_present_limit(options, answer, "groups");
    bool passes =
        !answer || !GMD_GIVEN(options, FAIL_ABOVE) || gmd_checks_judge_difference(answer, options);
    int status = gmd_present(options, answer, draw);
    return passes ? status : GMD_EXIT_FAILURE;
}

static int compare_times(struct gmd_options *options)
{
    Gmd__Query query = gmd_query_from_options(GMD__TOPIC__TOPIC_STACKS, options);
    struct gmd_answer_source *source = NULL;
    struct gmd_error error;
    json_object *before = NULL;
    json_object *after = NULL;

    int r = gmd_answer_source_new(&source, options, &error);
    query.together = gmd_options_name_whole_job(options);
    gmd_time_argument_apply(&options->from, &query);
    if (r == 0)
        r = gmd_ask_packed(source, &query, &before, &error);
    gmd_time_argument_apply(&options->to, &query);
    /* The same process, even if another has come meanwhile. */
    if (gmd_field_int(before, "key") > 0)
        query.selector->key = (uint32_t)gmd_field_int(before, "key");
    if (r == 0)
        r = gmd_ask_packed(source, &query, &after, &error);
    if (r < 0)
        gmd_fail(&error);
    gmd_answer_source_free(source);
    return present(options, before, after);
}

struct side {
    struct gmd_options options;
    const struct gmd_time_argument *moment;
    json_object *answer; /* NULL after a failure. */
    struct gmd_error error;
};

static void *ask_capture(void *context)
{
    struct side *side = context;
    Gmd__Query query = gmd_query_from_options(GMD__TOPIC__TOPIC_STACKS, &side->options);
    struct gmd_answer_source *source = NULL;

    query.together = gmd_options_name_whole_job(&side->options);
    gmd_time_argument_apply(side->moment, &query);
    if (gmd_answer_source_new(&source, &side->options, &side->error) == 0)
        gmd_ask_packed(source, &query, &side->answer, &side->error);
    gmd_answer_source_free(source);
    return NULL;
}

/* Each capture has a model of its own, so the two are read at the same time. */
static int compare_captures(const struct gmd_options *options)
{
    static const struct gmd_time_argument peak = {.kind = GMD__MOMENT__MOMENT_PEAK};
    const struct gmd_time_argument *at = GMD_GIVEN(options, AT) ? &options->at : &peak;
    struct side before = {*options, .moment = GMD_GIVEN(options, FROM) ? &options->from : at};
    struct side after = {*options, .moment = GMD_GIVEN(options, TO) ? &options->to : at};
    pthread_t thread;

    before.options.files = (struct gmd_words){.items = options->files.items, .n_items = 1};
    after.options.files = (struct gmd_words){.items = options->files.items + 1, .n_items = 1};
    bool has_thread = pthread_create(&thread, NULL, ask_capture, &after) == 0;
    ask_capture(&before);
    if (has_thread)
        pthread_join(thread, NULL);
    else
        ask_capture(&after);

    if (!before.answer || !after.answer)
        gmd_fail(before.answer ? &after.error : &before.error);
    return present(options, before.answer, after.answer);
}

static int diff_main(struct gmd_options *options)
{
    const struct gmd_command *command = &gmd_command_diff;
    /* With --from, two --file options are read together, as in any other command. */
    bool has_two_operands = options->operands.n_items - (options->selector.pid != 0) == 2;

    if (options->files.n_items == 2 && (has_two_operands || !GMD_GIVEN(options, FROM)))
        return compare_captures(options);
    if (!GMD_GIVEN(options, FROM))
        return gmd_usage_error(command, "diff needs --from WHEN, or two captures");
    if (GMD_GIVEN(options, AT))
        return gmd_usage_error(command, "--at is for two captures; use --from and --to");
    return compare_times(options);
}

const struct gmd_command gmd_command_diff = {
    .name = "diff",
    .summary = "compare the stacks of two moments or two captures",
    .usage = "[CAPTURE...] [PID] --from WHEN [--to WHEN] [OPTION...]\n"
             "   or: gpumemctl diff BEFORE.gpumem AFTER.gpumem [--at WHEN] [OPTION...]",
    .description = "Shows which stacks gained or lost memory, largest change first. Two captures\n"
                   "are compared at their peaks unless --at, --from or --to names a moment.\n"
                   "With --fail-above it exits with 1 if memory grew by more than SIZE, or if a\n"
                   "figure is inexact. 'stacks diff' is the same command.\n",
    .examples = "  gpumemctl diff 4211 --from '10m ago'\n"
                "  gpumemctl diff train.gpumem --from 30s --to peak\n"
                "  gpumemctl diff main.gpumem branch.gpumem --by library\n"
                "  gpumemctl diff main.gpumem branch.gpumem --space tensor --fail-above 50M\n",
    .options = GMD_OPTS_QUERY | GMD_OPT(ID) | GMD_OPTS_GROUPS | GMD_OPT(AT) | GMD_OPT(FROM) |
               GMD_OPT(TO) | GMD_OPT(BY) | GMD_OPT(DEPTH) | GMD_OPT(FAIL_ABOVE),
    .operands = GMD_OPERANDS_PID,
    .main = diff_main,
};
