/*
 * Reports that other threads leave for the sender, and the answers that they wait for. A report
 * goes out behind all the records made before it was posted. With no daemon, none is kept.
 */
#ifndef GMD_INJECTOR_BASE_MAILBOX_H
#define GMD_INJECTOR_BASE_MAILBOX_H

#include "common/wakeup.h"
#include "injector/base/report.h"
#include "proto/wire.pb-c.h"

/* Signalled when there is mail. The sender sleeps on it. */
extern struct gmd_wakeup gmd_mailbox_wakeup;

/* Returns 0, -ENOTCONN, or -ENOBUFS when the daemon is far behind. */
int gmd_mailbox_post(Gmd__Report *report);

/*
 * Sets *id, a field of the report, posts it and waits at most 100 ms for the Ack. After a timeout
 * nobody waits again until the daemon has said something. Returns the Ack's driver_bytes, -1 if
 * none came, GMD_READING_LATE or GMD_NOT_POSTED.
 */
#define GMD_READING_LATE (-2)
#define GMD_NOT_POSTED INT64_MIN
int64_t gmd_mailbox_ask(Gmd__Report *report, uint64_t *id);

bool gmd_mailbox_is_connected(void);

/* True if there is a connection, and the daemon has let no wait time out since it last spoke. */
bool gmd_mailbox_is_heard(void);

/*
 * True if there is a connection, and the daemon may still be about to send its default limits.
 * They come after the Welcome, and before any Ack.
 */
bool gmd_mailbox_awaits_first_ack(void);

/* The rest are for the sender. */

/* Either way it empties the box and ends every wait. */
void gmd_mailbox_set_connected(bool is_connected);

/* Swaps the mail with an empty buffer. */
void gmd_mailbox_take(struct gmd_buffer *out);

/* Any reply shows that the daemon is there; ack is NULL for the others. */
void gmd_mailbox_hear(const Gmd__Ack *ack);

bool gmd_mailbox_has_waiters(void);

#endif
