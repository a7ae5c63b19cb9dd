#include "cli/run/unseen.h"

#include <math.h>
#include <unistd.h>

#include "cli/render/process.h"
#include "cli/run/environment.h"
#include "cli/source/source.h"
#include "common/clock.h"
#include "common/common.h"

/* Between two processes' ideas of when a third one started. */
#define START_SLACK_SECONDS 2.0

void gmd_holders_fetch(struct gmd_holders *holders, const struct gmd_options *options)
{
    Gmd__Query query = GMD__QUERY__INIT;
    query.topic = GMD__TOPIC__TOPIC_PS;
    query.all = true;
    json_object *answer = NULL;
    struct gmd_answer_source *source = NULL;

    if (gmd_answer_source_new(&source, options, &holders->doubt) == 0)
        gmd_ask(source, &query, &answer, &holders->doubt);
    gmd_answer_source_free(source);
    if (!holders->rows)
        holders->rows = gmd_object_new();
    if (gmd_field(answer, "nvml_error"))
        gmd_error_set(&holders->doubt, "%s", gmd_field_text(answer, "nvml_error", "-"));
    GMD_EACH (process, gmd_field(answer, "processes")) {
        if (gmd_field_true(process, "traced"))
            continue;
        int64_t peak_bytes = GMD_UNKNOWN;
        GMD_EACH (gpu, gmd_field(process, "gpus"))
            peak_bytes = GMD_MAX(peak_bytes, gmd_field_int(gpu, "peak_driver_bytes"));

        json_object *row = gmd_object_new();
        gmd_share(row, process, "start_time");
        gmd_set_int(row, "peak_driver_bytes", peak_bytes);
        gmd_set_text(row, "reason", gmd_field_text(process, "untraced_reason", NULL));
        gmd_set(holders->rows, gmd_label_id(gmd_field_int(process, "pid")).text, row);
    }
    json_object_put(answer);
}

static json_object *find_holder(const struct gmd_holders *holders, int64_t pid)
{
    return gmd_field(holders->rows, gmd_label_id(pid).text);
}

static json_object *new_row(int64_t pid, const char *command)
{
    json_object *row = gmd_object_new();
    gmd_set_int(row, "pid", pid);
    gmd_set_text(row, "command", command);
    return row;
}

static void add(json_object *list, int64_t pid, const char *command, const char *reason,
                json_object *holder)
{
    json_object *unseen = new_row(pid, command);
    gmd_set_text(unseen, "reason", reason);
    gmd_set_int(unseen, "peak_driver_bytes", gmd_field_int(holder, "peak_driver_bytes"));
    gmd_append(list, unseen);
}

struct reported {
    size_t n_unmatched; /* Each container has a PID 1, and an exec keeps its PID. */
    double last_start_time;
};

/* By the PID that each process has for itself, which is the one that all sides can know. */
static struct gmd_map index_reported(json_object *processes)
{
    struct gmd_map index = GMD_MAP_INIT(struct reported);

    GMD_EACH (process, processes) {
        int64_t pids[] = {gmd_field_int(process, "namespace_pid"), gmd_field_int(process, "pid")};
        for (size_t i = 0; i < GMD_COUNT(pids); i++) {
            if (pids[i] <= 0)
                continue;
            struct reported *row = gmd_must(gmd_map_put(&index, (uint64_t)pids[i]));
            row->n_unmatched += i == 0 || pids[0] <= 0;
            row->last_start_time =
                fmax(row->last_start_time, gmd_field_real(process, "start_time"));
        }
    }
    return index;
}

static void match_notices(json_object *list, json_object *notices,
                          const struct gmd_holders *holders, const struct gmd_map *index)
{
    GMD_EACH (notice, notices) {
        const char *reason = gmd_field_text(notice, "reason", NULL);
        struct reported *row = gmd_map_find(index, (uint64_t)gmd_field_int(notice, "own_pid"));
        if (!reason && row && row->n_unmatched > 0) {
            row->n_unmatched--;
            continue;
        }

        int64_t pid = gmd_field_int(notice, "pid");
        json_object *holder = find_holder(holders, pid);
        if (!reason && holder && !gmd_field_is(holder, "reason", "no injector"))
            reason = gmd_field_text(holder, "reason", NULL);
        add(list, pid, gmd_field_text(notice, "command", NULL),
            reason ? reason
                   : "it started CUDA, and the daemon refused it, never heard from it or has "
                     "forgotten it",
            holder);
    }
}

/* A logger or build server: it left the job's session to outlive it, and has no part in CUDA. */
static bool is_daemon(const struct gmd_descendant *process)
{
    pid_t session = process->has_ended ? -1 : getsid((pid_t)process->pid);
    return session >= 0 && session != getsid(0) && gmd_has_driver(process->pid) == 0;
}

/* Returns NULL if nothing speaks against it. */
static const char *suspect(const struct gmd_run_watch *watch, const struct gmd_holders *holders,
                           const struct gmd_descendant *process, json_object *holder, bool may_stay)
{
    if (process->sign == GMD_SIGN_DRIVER)
        return "it loaded the CUDA driver without this run's " GMD_INJECTION_VARIABLE
               " or GPUMEM_RUN";
    if (process->sign == GMD_SIGN_CONTEXT || holder)
        return "it made a CUDA context, and no injector of this run was in it";
    if (!gmd_run_watch_is_close(watch))
        return NULL;
    if (!process->has_ended && !may_stay)
        return "it is still running, and may yet use a GPU; have the job end it or wait for it";
    if (process->sign == GMD_SIGN_DENIED && holders->doubt.message[0])
        return "this user may not look into it, and NVML could not say whether it used a GPU";
    return NULL;
}

static void match_descendants(json_object *list, json_object *daemons,
                              const struct gmd_run_watch *watch, const struct gmd_holders *holders,
                              const struct gmd_map *index)
{
    uint64_t unix_offset_ns = gmd_unix_offset_ns();

    for (size_t i = 0; i < watch->tree.n_items; i++) {
        const struct gmd_descendant *process = &watch->tree.items[i];
        double start_time = (double)(process->started_ns + unix_offset_ns) / (double)GMD_SECOND;
        const struct reported *row = gmd_map_find(index, process->pid);
        /* No notice comes from another network namespace. */
        if (process->has_sent_notice ||
            (row && row->last_start_time >= start_time - START_SLACK_SECONDS))
            continue;

        /* The daemon's PIDs may be those of another namespace. */
        json_object *holder = find_holder(holders, process->pid);
        if (!(fabs(gmd_field_real(holder, "start_time") - start_time) <= START_SLACK_SECONDS))
            holder = NULL;
        bool may_stay = gmd_run_watch_is_close(watch) && is_daemon(process);
        const char *reason = suspect(watch, holders, process, holder, may_stay);
        if (reason)
            add(list, process->pid, process->command, reason, holder);
        else if (may_stay)
            gmd_append(daemons, new_row(process->pid, process->command));
    }
}

static int largest_first(const void *left, const void *right)
{
    json_object *a = *(json_object *const *)left;
    json_object *b = *(json_object *const *)right;
    int64_t a_bytes = gmd_field_int(a, "peak_driver_bytes");
    int64_t b_bytes = gmd_field_int(b, "peak_driver_bytes");

    if (a_bytes != b_bytes)
        return a_bytes > b_bytes ? -1 : 1;
    return (int)(gmd_field_int(a, "pid") - gmd_field_int(b, "pid"));
}

static json_object *find_all(const struct gmd_run_watch *watch, const struct gmd_holders *holders,
                             json_object *processes, json_object *daemons)
{
    json_object *list = gmd_list_new();
    struct gmd_map index = index_reported(processes);

    match_notices(list, watch->notices, holders, &index);
    match_descendants(list, daemons, watch, holders, &index);
    gmd_map_deinit(&index);
    json_object_array_sort(list, largest_first);
    return list;
}

static void mark_incomplete(json_object *object, const char *reason)
{
    if (gmd_field_true(object, "complete")) {
        gmd_set_bool(object, "complete", false);
        gmd_set_text(object, "incomplete_reason", reason);
    }
}

void gmd_unseen_add(json_object *summary, const struct gmd_run_watch *watch,
                    const struct gmd_holders *holders)
{
    json_object *daemons = gmd_list_new();
    json_object *unseen =
        watch ? find_all(watch, holders, gmd_field(summary, "processes"), daemons) : gmd_list_new();

    gmd_set(summary, "left_running", daemons);
    gmd_set(summary, "unseen", unseen);
    if (!watch || (gmd_length(unseen) == 0 && !watch->doubt.message[0]))
        return;

    struct gmd_error doubt =
        gmd_length(unseen) > 0 ? gmd_unseen_describe(gmd_item(unseen, 0)) : watch->doubt;
    mark_incomplete(summary, doubt.message);
    mark_incomplete(gmd_field(summary, "counters"), doubt.message);
    gmd_set(summary, "job", NULL);
}

struct gmd_error gmd_unseen_describe(json_object *unseen)
{
    int64_t bytes = gmd_field_int(unseen, "peak_driver_bytes");
    struct gmd_label held = gmd_label("held %s and ", gmd_label_size(bytes).text);
    struct gmd_error text;

    gmd_error_set(&text, "%s %swas not traced: %s", gmd_process_title(unseen).text,
                  bytes > 0 ? held.text : "", gmd_field_text(unseen, "reason", "-"));
    return text;
}
