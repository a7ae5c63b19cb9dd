#include "daemon/history/job_states.h"

#include <errno.h>
#include <string.h>

#include "daemon/history/store.h"

#define STATES "SELECT daemon_ns, live_key, saved_ns, checksum, state FROM job_states"

void gmd_job_states_put(struct gmd_database *database, const struct gmd_entry *entry,
                        struct gmd_job_origin origin)
{
    const struct gmd_value row[] = {
        GMD_SQL_INT(origin.daemon_ns),
        GMD_SQL_INT(origin.id),
        GMD_SQL_TEXT(entry->job.name),
        GMD_SQL_TEXT(entry->job.scope),
        GMD_SQL_INT(!entry->job.has_ended),
        GMD_SQL_INT(entry->made_unix_ns),
        GMD_SQL_INT(gmd_store_checksum(entry->state.data, entry->state.size_bytes)),
        GMD_SQL_BUFFER(SQLITE_BLOB, &entry->state),
    };

    gmd_sql_run(database,
                entry->state.size_bytes > 0
                    ? "INSERT OR REPLACE INTO job_states (daemon_ns, live_key, job, scope, running,"
                      " saved_ns, checksum, state) VALUES (?, ?, ?, ?, ?, ?, ?, ?)"
                    : "DELETE FROM job_states WHERE daemon_ns = ? AND live_key = ?",
                row);
}

/* Takes the statement's first row that is not damaged, and finalizes it. */
static int read_state(struct gmd_database *database, sqlite3_stmt *row, struct gmd_earlier_job *out)
{
    int r = 0;

    while (r == 0 && out->state.size_bytes == 0 && gmd_sql_next(database, row)) {
        const void *data = sqlite3_column_blob(row, 4);
        size_t size_bytes = (size_t)sqlite3_column_bytes(row, 4);
        if (!data || gmd_store_checksum(data, size_bytes) != sqlite3_column_int64(row, 3))
            continue;
        out->origin = (struct gmd_job_origin){.daemon_ns = (uint64_t)sqlite3_column_int64(row, 0),
                                              .id = (uint32_t)sqlite3_column_int64(row, 1)};
        out->saved_unix_ns = (uint64_t)sqlite3_column_int64(row, 2);
        r = gmd_buffer_append(&out->state, data, size_bytes);
    }
    sqlite3_finalize(row);
    return r;
}

/* Schema 1 had no states, and a process's row may be newer than its job's state. */
#define PREVIOUS(kind, condition)                                                                  \
    "SELECT * FROM (SELECT peak_allocated_bytes AS peak, daemon_ns, live_key FROM ended"           \
    " INDEXED BY ended_by_user_job WHERE uid = ?6 AND job_name = ?7 AND job_kind = ?8"             \
    " AND kind = '" kind "' AND end_ns >= ?3 ORDER BY end_ns DESC LIMIT 10000) WHERE " condition
#define IS_OTHER_JOB "(daemon_ns != ?4 OR live_key != ?5)"
#define PREVIOUS_JOBS PREVIOUS("job", IS_OTHER_JOB)
#define PREVIOUS_PROCESSES PREVIOUS("process", "daemon_ns != ?4")

int gmd_job_states_find_earlier(struct gmd_database *database, struct gmd_earlier_job *earlier,
                                uint64_t daemon_ns)
{
    const struct gmd_job_identity *job = &earlier->identity;
    /* No job outlives a boot, and Slurm may give its numbers out again. */
    const struct gmd_value values[] = {
        GMD_SQL_TEXT(job->name),
        GMD_SQL_TEXT(job->scope),
        GMD_SQL_INT(job->boot_unix_ns),
        GMD_SQL_INT(daemon_ns),
        GMD_SQL_INT(job->id),
        GMD_SQL_INT(job->uid),
        GMD_SQL_TEXT(gmd_job_name_skip_kind(job->name)),
        {SQLITE_TEXT, (int64_t)strcspn(job->name, ":"), job->name},
    };

    earlier->peak_bytes = GMD_NO_FIGURE;
    if (job->has_lasting_name)
        earlier->peak_bytes =
            gmd_sql_run(database,
                        "SELECT ifnull(max(ifnull(peak, 0)), -1) FROM (" PREVIOUS_JOBS
                        " UNION ALL " PREVIOUS_PROCESSES ")",
                        values);
    return read_state(database,
                      gmd_sql_start(database,
                                    STATES " WHERE job = ?1 AND scope = ?2 AND saved_ns >= ?3"
                                           " AND " IS_OTHER_JOB " ORDER BY saved_ns DESC",
                                    values),
                      earlier);
}

int gmd_job_states_add_to(struct gmd_database *database, struct gmd_proc *proc)
{
    const struct gmd_job *job = gmd_proc_get_job(proc);
    struct gmd_earlier_job found = {0};
    const struct gmd_job_identity *identity = &found.identity;

    /* A single process's capture has its job's state in it. */
    if (!job || gmd_job_is_lone_process(job))
        return 0;
    gmd_job_identify(job, &found.identity);

    /* An earlier job of that name was last saved before this process began. */
    const struct gmd_value values[] = {GMD_SQL_TEXT(identity->name), GMD_SQL_TEXT(identity->scope),
                                       GMD_SQL_INT(identity->boot_unix_ns + identity->start_ns)};
    int r = read_state(
        database,
        gmd_sql_start(database,
                      STATES " WHERE job = ? AND scope = ? AND saved_ns >= ? ORDER BY saved_ns",
                      values),
        &found);
    if (r == 0)
        r = found.state.size_bytes > 0 ? gmd_saved_add_job(proc, &found.state) : -ENOENT;
    gmd_buffer_deinit(&found.state);
    return r == -EBADMSG ? -ENOENT : r;
}

void gmd_job_states_prune(struct gmd_database *database, uint64_t before_unix_ns)
{
    gmd_sql_run(database, "DELETE FROM job_states WHERE running AND saved_ns < ?",
                &GMD_SQL_INT(before_unix_ns));
}
