#include "daemon/history/db_recovery.h"

#include <errno.h>

#include "daemon/history/unseen_ends.h"

#define PRUNE_SLICE_NS (100 * GMD_MS)
/* A disk that damages every new file must not be filled with them. */
#define SET_ASIDE_PERIOD_NS (3600 * GMD_SECOND)
#define SET_ASIDE_BURST 3U

typedef void operation_fn(struct gmd_db_recovery *recovery, void *context);

struct batch {
    struct gmd_entry *const *entries;
    size_t n_entries;
};

void gmd_db_recovery_init(struct gmd_db_recovery *recovery,
                          const struct gmd_db_recovery_options *options)
{
    *recovery = (struct gmd_db_recovery){.options = *options, .state.file_bytes = GMD_NO_FIGURE};
    gmd_database_init(&recovery->database, options->folder, &gmd_history_schema);
}

void gmd_db_recovery_deinit(struct gmd_db_recovery *recovery)
{
    gmd_database_deinit(&recovery->database);
}

/* The operation runs even if the file did not open, and then sees that failure. */
static bool perform(struct gmd_db_recovery *recovery, operation_fn *operation, void *context)
{
    struct gmd_database *database = &recovery->database;

    gmd_database_open(database);
    operation(recovery, context);
    if (database->failure == -EUCLEAN &&
        gmd_rate_allows(&recovery->set_aside_rate, SET_ASIDE_PERIOD_NS, SET_ASIDE_BURST,
                        gmd_now_ns())) {
        struct gmd_error damage = database->error;
        if (gmd_database_set_aside(database) == 0) {
            recovery->state.damage = damage;
            gmd_database_open(database);
        }
        operation(recovery, context);
    }
    if (!database->failure)
        return true;

    /* An open transaction would lock readers out until the next attempt. */
    gmd_database_close(database);
    recovery->state.n_errors++;
    return false;
}

static void add(struct gmd_db_recovery *recovery, void *context)
{
    const struct batch *batch = context;

    gmd_sql_run(&recovery->database, "BEGIN", NULL);
    for (size_t i = 0; i < batch->n_entries; i++)
        gmd_store_add(&recovery->database, batch->entries[i], recovery->options.daemon_ns);
    gmd_sql_run(&recovery->database, "COMMIT", NULL);
}

static void prune(struct gmd_db_recovery *recovery, void *context)
{
    struct gmd_database *database = &recovery->database;
    uint64_t deadline_ns = gmd_now_ns() + PRUNE_SLICE_NS;

    (void)context;
    do {
        gmd_sql_run(database, "BEGIN", NULL);
        recovery->has_more_to_prune =
            gmd_store_prune(database, &recovery->options.retention, gmd_clock_ns(CLOCK_REALTIME));
        gmd_sql_run(database, "COMMIT", NULL);
    } while (recovery->has_more_to_prune && !database->failure && gmd_now_ns() < deadline_ns);

    int64_t file_bytes = gmd_store_file_bytes(database);
    recovery->state.file_bytes = database->failure ? GMD_NO_FIGURE : file_bytes;
}

static void record_unseen_ends(struct gmd_db_recovery *recovery, void *context)
{
    struct gmd_database *database = &recovery->database;

    (void)context;
    gmd_sql_run(database, "BEGIN", NULL);
    bool has_more = gmd_unseen_ends_record(database, recovery->options.daemon_ns);
    gmd_sql_run(database, "COMMIT", NULL);
    recovery->has_all_ends = !has_more && !database->failure;
}

static void count_damaged_files(struct gmd_db_recovery *recovery)
{
    recovery->state.n_set_aside =
        gmd_database_find_damaged(&recovery->database, recovery->state.set_aside_path);
}

bool gmd_db_recovery_write(struct gmd_db_recovery *recovery, struct gmd_entry *const *entries,
                           size_t n_entries)
{
    struct gmd_disk_state *state = &recovery->state;
    bool is_written = n_entries == 0 || perform(recovery, add, &(struct batch){entries, n_entries});

    if (!is_written)
        state->problem = recovery->database.error;
    /* In a transaction of its own, since it may make the room that the other lacked. */
    bool is_kept_up = perform(recovery, prune, NULL) &&
                      (recovery->has_all_ends || perform(recovery, record_unseen_ends, NULL));
    if (is_written && !is_kept_up)
        state->problem = recovery->database.error;
    state->is_failing = !is_written || !is_kept_up;
    count_damaged_files(recovery);
    return is_written;
}

static void run_search(struct gmd_db_recovery *recovery, void *context)
{
    gmd_search_run(context, &recovery->database, &recovery->options.model);
}

void gmd_db_recovery_search(struct gmd_db_recovery *recovery, struct gmd_search *search)
{
    perform(recovery, run_search, search);
    count_damaged_files(recovery);
}
