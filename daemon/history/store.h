/* Adds rows to the history, and removes those that retention no longer allows. */
#ifndef GMD_DAEMON_HISTORY_STORE_H
#define GMD_DAEMON_HISTORY_STORE_H

#include "daemon/history/database.h"
#include "daemon/history/entry.h"

struct gmd_retention {
    uint64_t keep_ns;
    uint64_t max_bytes;
};

/* These leave their failure in the database. The first two belong inside a transaction. */

/* The entry has been packed. It replaces any older row of its own. */
void gmd_store_add(struct gmd_database *database, const struct gmd_entry *entry,
                   uint64_t daemon_ns);

/*
 * Removes some of the rows that are too old. Then, while the file is too large, removes the oldest
 * of the user who takes the most room. Returns true if there is more to remove.
 */
bool gmd_store_prune(struct gmd_database *database, const struct gmd_retention *retention,
                     uint64_t now_unix_ns);

int64_t gmd_store_file_bytes(struct gmd_database *database);

/* SQLite notices damage to its own structures, but not to a row's contents. */
uint32_t gmd_store_checksum(const void *summary, size_t size_bytes);

#endif
