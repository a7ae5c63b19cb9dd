/*
 * Whole operations on the history's file, each of which gets over damage by setting the file
 * aside. They wait for the disk. One thread at a time.
 */
#ifndef GMD_DAEMON_HISTORY_DB_RECOVERY_H
#define GMD_DAEMON_HISTORY_DB_RECOVERY_H

#include "daemon/core/rate.h"
#include "daemon/history/search.h"
#include "daemon/history/store.h"

struct gmd_db_recovery_options {
    const char *folder; /* Borrowed. */
    struct gmd_retention retention;
    uint64_t daemon_ns; /* Tells this run of the daemon from all others. */
    struct gmd_model_options model;
};

struct gmd_disk_state {
    bool is_failing;          /* The last write or removal failed, */
    struct gmd_error problem; /* for this reason. */
    uint64_t n_errors;
    int64_t file_bytes;            /* Or GMD_NO_FIGURE. */
    uint64_t n_set_aside;          /* Damaged files in the folder, */
    char set_aside_path[PATH_MAX]; /* and the newest of them. */
    struct gmd_error damage;       /* What was wrong with the last that this daemon set aside. */
};

struct gmd_db_recovery {
    struct gmd_db_recovery_options options;
    struct gmd_database database;
    struct gmd_rate set_aside_rate;
    struct gmd_disk_state state;
    bool has_more_to_prune;
    bool has_all_ends; /* No job of an earlier daemon still lacks its row. */
};

void gmd_db_recovery_init(struct gmd_db_recovery *recovery,
                          const struct gmd_db_recovery_options *options);
void gmd_db_recovery_deinit(struct gmd_db_recovery *recovery);

/*
 * Commits the packed entries, of which there may be none, and then applies retention for a short
 * while. Returns true if they are on the disk; else none is.
 */
bool gmd_db_recovery_write(struct gmd_db_recovery *recovery, struct gmd_entry *const *entries,
                           size_t n_entries);

void gmd_db_recovery_search(struct gmd_db_recovery *recovery, struct gmd_search *search);

#endif
