/* Gives a footprint to the summaries of rows that were written without one. Database thread only.
 */
#ifndef GMD_DAEMON_HISTORY_OLD_SUMMARY_H
#define GMD_DAEMON_HISTORY_OLD_SUMMARY_H

#include "common/json_writer.h"
#include "daemon/history/database.h"

/*
 * As gmd_writer_splice, for the summary of the row with that id. The estimate comes from the
 * captures of the row's processes until *unpacked_bytes, which it adds to, passes a bound; after
 * that, from the summary's own peaks.
 */
void gmd_splice_summary(struct gmd_writer *writer, const struct gmd_buffer *summary,
                        struct gmd_database *database, int64_t id, size_t *unpacked_bytes);

#endif
