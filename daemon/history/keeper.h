/*
 * Whole operations on the history's file, each of which gets over damage by setting the file
 * aside. They wait for the disk. One thread at a time.
 */
#ifndef GMD_HISTORY_KEEPER_H
#define GMD_HISTORY_KEEPER_H

#include "daemon/core/rate.h"
#include "daemon/history/search.h"
#include "daemon/history/store.h"

struct gmd_keeper_options {
    const char *folder; /* Borrowed. */
    struct gmd_retention retention;
    uint64_t daemon_ns; /* Tells this run of the daemon from all others. */
    struct gmd_model_options model;
};

struct gmd_disk_state {
    bool is_failing;          /* The last write or removal failed, */
    struct gmd_error problem; /* for this reason. */
    uint64_t n_errors;
    int64_t file_bytes;            /* Or GMD_UNKNOWN. */
    uint64_t n_set_aside;          /* Damaged files in the folder, */
    char set_aside_path[PATH_MAX]; /* and the newest of them. */
    struct gmd_error damage;       /* What was wrong with the last that this daemon set aside. */
};

struct gmd_keeper {
    struct gmd_keeper_options options;
    struct gmd_database database;
    struct gmd_rate set_aside_rate;
    struct gmd_disk_state state;
    bool has_more_to_prune;
};

void gmd_keeper_init(struct gmd_keeper *keeper, const struct gmd_keeper_options *options);
void gmd_keeper_deinit(struct gmd_keeper *keeper);

/*
 * Commits the packed entries, of which there may be none, and then applies retention for a short
 * while. Returns true if they are on the disk; else none is.
 */
bool gmd_keeper_write(struct gmd_keeper *keeper, struct gmd_entry *const *entries,
                      size_t n_entries);

void gmd_keeper_search(struct gmd_keeper *keeper, struct gmd_search *search);

#endif
