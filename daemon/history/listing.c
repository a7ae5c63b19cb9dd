/* Answers `gpumemctl history`. The contracts are in history.h. */
#include "common/common.h"
#include "daemon/core/config.h"
#include "daemon/core/core.h"
#include "daemon/history/lookup.h"

#define DEFAULT_ROWS 100U
#define MAX_ROWS 10000U

int gmd_history_list(struct gmd_history *history, const Gmd__Query *query,
                     const struct gmd_viewer *viewer, struct gmd_search **out,
                     struct gmd_error *error)
{
    if (!history->db_thread)
        return GMD_FAIL(error, -ENODATA,
                        "%s. `gpumemctl ps --all` lists the processes that ended lately",
                        gmd_history_get_health(history).problem.message);
    if (*query->selector->gpu || *query->selector->run)
        return GMD_FAIL(error, -EINVAL, "the history cannot be searched by GPU or run");

    struct gmd_search *search = gmd_lookup_new(query->selector, viewer);
    if (!search)
        return GMD_NO_MEMORY(error);
    search->is_listing = true;
    search->since_unix_ns = query->since_unix_ns;
    search->until_unix_ns = query->until_unix_ns;
    search->max_rows = query->max_rows ? GMD_MIN(query->max_rows, MAX_ROWS) : DEFAULT_ROWS;
    gmd_db_thread_ask(history->db_thread, search);
    *out = search;
    return 0;
}

static const char *or_null(const struct gmd_error *text)
{
    return *text->message ? text->message : NULL;
}

static void write_status(struct gmd_writer *writer, const struct gmd_history *history)
{
    struct gmd_history_health health = gmd_history_get_health(history);
    struct gmd_error path = {""};

    if (health.is_enabled)
        gmd_error_set(&path, "%s/" GMD_HISTORY_FILE, history->parts.folder);
    gmd_writer_open(writer, "status", '{');
    gmd_writer_bool(writer, "enabled", health.is_enabled);
    gmd_writer_bool(writer, "failing", health.is_failing);
    gmd_writer_text(writer, "problem", or_null(&health.problem));
    gmd_writer_text(writer, "path", or_null(&path));
    gmd_writer_figure(writer, "file_bytes", health.file_bytes);
    gmd_writer_uint(writer, "max_bytes", history->parts.config->max_history_bytes);
    gmd_writer_seconds(writer, "keep_seconds", history->parts.config->keep_history_ns);
    gmd_writer_uint(writer, "n_written", health.n_written);
    gmd_writer_uint(writer, "n_dropped", health.n_dropped);
    gmd_writer_uint(writer, "n_queued", health.n_queued);
    gmd_writer_uint(writer, "n_errors", health.n_errors);
    gmd_writer_uint(writer, "n_set_aside", health.n_set_aside);
    gmd_writer_text(writer, "set_aside_path", or_null(&health.set_aside_path));
    gmd_writer_close(writer, '}');
}

int gmd_history_answer_list(struct gmd_history *history, const struct gmd_search *search,
                            struct gmd_buffer *out, struct gmd_error *error)
{
    struct gmd_error note = {""};
    int r = search ? gmd_lookup_check(history, search, &note) : 0;
    if (r < 0)
        return GMD_FAIL(error, r, "%s", note.message);

    size_t first_byte = out->size_bytes;
    struct gmd_writer writer = gmd_answer_begin(history->parts.model, out);
    writer.max_bytes = SIZE_MAX; /* The search has bounded it. */
    if (search)
        gmd_writer_splice(&writer, &search->listing);
    write_status(&writer, history);
    if (*note.message)
        gmd_writer_text(&writer, "history_warning", note.message);
    return gmd_answer_end(&writer, first_byte, 0, error);
}
