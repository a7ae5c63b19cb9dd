/* Answers `gpumemctl history`. The contracts are in steps.h. */
#include "common/array.h"
#include "daemon/core/error.h"
#include "daemon/daemon.h"
#include "daemon/history/search.h"
#include "daemon/history/steps.h"
#include "model/answer.h"

#define DEFAULT_ROWS 100U
#define MAX_ROWS 10000U
#define HAND_OVER_LIMIT_NS (2 * GMD_SECOND)

static bool is_handed_over(struct gmd_query *query)
{
    return !gmd_archive_is_behind(query->daemon, query->began_ns);
}

const struct gmd_step gmd_step_hand_over = {NULL, is_handed_over, HAND_OVER_LIMIT_NS};

static int list_history(struct gmd_query *query)
{
    const Gmd__Query *question = query->request->query;

    if (!query->daemon->archive.clerk)
        return GMD_FAIL(&query->error, -ENODATA,
                        "%s. `gpumemctl ps --all` lists the processes that ended lately",
                        gmd_archive_health(query->daemon).problem.message);
    if (*query->selector.gpu || *query->selector.run)
        return GMD_FAIL(&query->error, -EINVAL, "the history cannot be searched by GPU or run");

    struct gmd_search *search = gmd_inquiry_new(query);
    if (!search)
        return GMD_NO_MEMORY(&query->error);
    search->is_listing = true;
    search->since_unix_ns = question->since_unix_ns;
    search->until_unix_ns = question->until_unix_ns;
    search->max_rows = question->max_rows ? GMD_MIN(question->max_rows, MAX_ROWS) : DEFAULT_ROWS;
    gmd_inquiry_start(query, search);
    return 0;
}

const struct gmd_step gmd_step_list_history = {list_history, gmd_inquiry_is_over,
                                               GMD_SEARCH_LIMIT_NS};

static const char *or_null(const struct gmd_error *text)
{
    return *text->message ? text->message : NULL;
}

static void write_status(struct gmd_writer *writer, const struct gmd_daemon *daemon)
{
    struct gmd_archive_health health = gmd_archive_health(daemon);
    struct gmd_error path = {""};

    if (health.is_enabled)
        gmd_error_set(&path, "%s/" GMD_HISTORY_FILE, daemon->archive.folder);
    gmd_writer_open(writer, "status", '{');
    gmd_writer_bool(writer, "enabled", health.is_enabled);
    gmd_writer_bool(writer, "failing", health.is_failing);
    gmd_writer_text(writer, "problem", or_null(&health.problem));
    gmd_writer_text(writer, "path", or_null(&path));
    gmd_writer_figure(writer, "file_bytes", health.file_bytes);
    gmd_writer_uint(writer, "max_bytes", daemon->config.max_history_bytes);
    gmd_writer_seconds(writer, "keep_seconds", daemon->config.keep_history_ns);
    gmd_writer_uint(writer, "n_written", health.n_written);
    gmd_writer_uint(writer, "n_dropped", health.n_dropped);
    gmd_writer_uint(writer, "n_queued", health.n_queued);
    gmd_writer_uint(writer, "n_errors", health.n_errors);
    gmd_writer_uint(writer, "n_set_aside", health.n_set_aside);
    gmd_writer_text(writer, "set_aside_path", or_null(&health.set_aside_path));
    gmd_writer_close(writer, '}');
}

static int answer_history(struct gmd_query *query)
{
    struct gmd_error note = {""};
    int r = query->search ? gmd_inquiry_check(query, &note) : 0;
    if (r < 0)
        return GMD_FAIL(&query->error, r, "%s", note.message);

    struct gmd_buffer json = {0};
    struct gmd_writer writer = gmd_answer_begin(query->daemon->model, &json);
    writer.max_bytes = SIZE_MAX; /* The search has bounded it. */
    if (query->search)
        gmd_writer_splice(&writer, &query->search->listing);
    write_status(&writer, query->daemon);
    if (*note.message)
        gmd_writer_text(&writer, "history_warning", note.message);
    gmd_inquiry_end(query);

    r = gmd_answer_end(&writer, 0, 0, &query->error);
    if (r == 0)
        r = gmd_query_send(query, &json);
    gmd_buffer_deinit(&json);
    return r;
}

const struct gmd_step gmd_step_answer_history = {answer_history, NULL, 0};
