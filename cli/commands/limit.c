#include "cli/commands/commands.h"
#include "cli/render/label.h"
#include "cli/render/render.h"
#include "cli/render/table.h"
#include "cli/run/cupti_notice.h"
#include "cli/source/source.h"

#define BAR_WIDTH 12U

static struct gmd_label describe_members(json_object *budget)
{
    json_object *pids = gmd_field(budget, "pids");
    json_object *pid = gmd_item(pids, 0);

    if (gmd_length(pids) == 1 && pid)
        return gmd_label("PID %s", gmd_label_id(json_object_get_int64(pid)).text);
    return gmd_label_plural((int64_t)gmd_length(pids), "process", "processes");
}

/* gpu is NULL for a job that uses none yet. */
static void add_row(struct gmd_table *table, const struct gmd_screen *screen, json_object *budget,
                    json_object *gpu)
{
    json_object *limits = gpu ? gpu : budget;
    int64_t limit_bytes = gmd_field_int(limits, "memory_limit_bytes");
    int64_t percent = gmd_field_int(limits, "sm_limit_percent");
    int64_t used_bytes = gmd_field_int(gpu, "used_bytes");
    const char *note = gmd_field_true(gpu, "over") ? "over its limit" : "";

    gmd_table_add(table, GMD_PLAIN, gmd_field_text(budget, "job", "-"));
    gmd_table_add(table, GMD_PLAIN, gmd_label_user(gmd_field_int(budget, "uid"), NULL).text);
    gmd_table_add(
        table, GMD_PLAIN,
        gmd_label_gpu(gmd_field_int(gpu, "index"), gmd_field_text(gpu, "uuid", NULL)).text);
    gmd_table_add(table, GMD_PLAIN, gmd_label_size(used_bytes).text);
    gmd_table_add(table, GMD_PLAIN, limit_bytes > 0 ? gmd_label_size(limit_bytes).text : "none");
    gmd_table_add(table, GMD_ACCENT,
                  limit_bytes > 0 ? gmd_label_bar(screen, used_bytes, limit_bytes, BAR_WIDTH).text
                                  : "");
    gmd_table_add(table, GMD_PLAIN, percent > 0 ? gmd_label("%d%%", (int)percent).text : "none");
    gmd_table_add(table, GMD_PLAIN, gmd_field_text(budget, "set_by", "-"));
    gmd_table_add(table, GMD_PLAIN, describe_members(budget).text);
    gmd_table_add(table, GMD_BAD, gmd_field_true(budget, "enforced") ? note : "NOT ENFORCED");
}

static bool has_limit(json_object *budget, const char *field)
{
    GMD_EACH (gpu, gmd_field(budget, "gpus"))
        if (gmd_field(gpu, field))
            return true;
    return gmd_field(budget, field) != NULL;
}

static void draw_notes(struct gmd_screen *screen, json_object *budget)
{
    const char *job = gmd_field_text(budget, "job", "-");
    const char *memory = gmd_field_text(budget, "memory_unenforced_reason", NULL);
    const char *compute = gmd_field_text(budget, "sm_unenforced_reason", NULL);
    int64_t n_suspended = gmd_field_int(budget, "n_suspended");

    if (memory && has_limit(budget, "memory_limit_bytes"))
        gmd_screen_say(screen, GMD_BAD, 2, "The memory limit of %s is not enforced: %s", job,
                       memory);
    if (compute && has_limit(budget, "sm_limit_percent"))
        gmd_screen_say(screen, GMD_BAD, 2, "The compute limit of %s is not enforced: %s", job,
                       compute);
    if (n_suspended > 0)
        gmd_screen_say(
            screen, GMD_DIM, 2, "%s has %s. USED includes what a restore will bring back.", job,
            gmd_label_plural(n_suspended, "suspended process", "suspended processes").text);
}

static void draw(struct gmd_screen *screen, json_object *answer, const struct gmd_options *options)
{
    static const struct gmd_column columns[] = {
        {"JOB", .fit = gmd_fit_text, .min_width = 16},
        {"USER", .expendable = 2, .fit = gmd_fit_text, .min_width = 8},
        {"GPU", .right = true},
        {"USED", .right = true},
        {"MEMORY", .right = true},
        {"", .sparse = true, .expendable = 4},
        {"COMPUTE", .right = true},
        {"SET BY", .expendable = 3},
        {"MEMBERS", .expendable = 1},
        {"NOTES", .sparse = true},
    };
    struct gmd_table table = GMD_TABLE_INIT(columns);

    if (gmd_length(gmd_field(answer, "limits")) == 0) {
        bool is_narrowed = options->selector.pid || GMD_GIVEN(options, JOB);
        gmd_screen_say(screen, GMD_PLAIN, 0, "%s",
                       is_narrowed ? "It has no limit." : "No running job has a limit.");
        return;
    }
    GMD_EACH (budget, gmd_field(answer, "limits")) {
        if (gmd_length(gmd_field(budget, "gpus")) == 0)
            add_row(&table, screen, budget, NULL);
        GMD_EACH (gpu, gmd_field(budget, "gpus"))
            add_row(&table, screen, budget, gpu);
    }
    gmd_table_finish(&table, screen);
    GMD_EACH (budget, gmd_field(answer, "limits"))
        draw_notes(screen, budget);
}

static bool is_throttled(json_object *answer, json_object *process)
{
    GMD_EACH (budget, gmd_field(answer, "limits")) {
        json_object *pids =
            gmd_field(budget, "sm_limit_percent") ? gmd_field(budget, "pids") : NULL;
        for (size_t i = 0; i < gmd_length(pids); i++)
            if (json_object_equal(gmd_item(pids, i), gmd_field(process, "pid")))
                return true;
    }
    return false;
}

/* Which processes share the budget is known only from the answer, and by then they have CUPTI. */
static json_object *set_compute_limit(const struct gmd_options *options, const Gmd__Query *query)
{
    json_object *candidates = gmd_processes_without_cupti(options, NULL);
    json_object *answer = gmd_ask_once(options, query);
    bool starts_cupti = false;

    GMD_EACH (process, candidates)
        starts_cupti |= is_throttled(answer, process);
    if (starts_cupti)
        gmd_cupti_notice_say();
    json_object_put(candidates);
    return answer;
}

static int limit_main(struct gmd_options *options)
{
    Gmd__Query query = gmd_query_from_options(GMD__TOPIC__TOPIC_LIMITS, options);
    Gmd__LimitChange change = GMD__LIMIT_CHANGE__INIT;

    change.has_memory = GMD_GIVEN(options, MEMORY_LIMIT);
    change.memory_bytes = options->memory_limit_bytes;
    change.has_sm = GMD_GIVEN(options, SM_LIMIT);
    change.sm_percent = options->sm_limit_percent;
    if (change.has_memory || change.has_sm)
        query.limit_change = &change;
    json_object *answer =
        change.sm_percent ? set_compute_limit(options, &query) : gmd_ask_once(options, &query);
    return gmd_present(options, answer, draw);
}

const struct gmd_command gmd_command_limit = {
    .name = "limit",
    .summary = "list the limits of running jobs, or change one",
    .usage = "[PID] [OPTION...]",
    .description = "Lists each job that has a limit, once for each GPU that it uses. With a new\n"
                   "limit it changes that job at once, on every GPU; a PID stands for its job.\n"
                   "The owner may set or lower a limit. Only root and the admin group may raise\n"
                   "or remove one. Memory that a job already holds is never taken from it.\n",
    .examples = "  gpumemctl limit\n"
                "  gpumemctl limit 4211 --memory-limit 20G --sm-limit 50\n"
                "  sudo gpumemctl limit --job run:3fa2c1d0 --memory-limit none\n",
    .options = GMD_OPTS_LIMITS | GMD_OPT(JOB),
    .operands = GMD_OPERANDS_PID,
    .main = limit_main,
};
