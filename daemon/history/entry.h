/* An ended process or job on its way into the history. One thread at a time. */
#ifndef GMD_DAEMON_HISTORY_ENTRY_H
#define GMD_DAEMON_HISTORY_ENTRY_H

#include <sys/queue.h>

#include "common/units.h"
#include "model/ask.h"

/* Of one process, before it is trimmed and compressed. */
#define GMD_ENTRY_CAPTURE_MAX_BYTES (64 * GMD_MIB)

struct gmd_entry {
    STAILQ_ENTRY(gmd_entry) link;
    struct gmd_summary summary; /* The columns of its row. */
    struct gmd_buffer capture;  /* Empty for a job, and where there was no room. */
    size_t plain_bytes;         /* Of the capture, once that is compressed; 0 before. */
    size_t queued_bytes;        /* For the queue that holds it. */
};

STAILQ_HEAD(gmd_entries, gmd_entry);

/* Both return NULL if memory ran out. */
struct gmd_entry *gmd_entry_of_process(const struct gmd_proc *proc);
struct gmd_entry *gmd_entry_of_job(const struct gmd_job *job);

/* A capture that would pass the bound is left out. */
void gmd_entry_add_capture(struct gmd_entry *entry, const struct gmd_proc *proc, size_t max_bytes);

/* Accepts NULL. */
void gmd_entry_free(struct gmd_entry *entry);

/* Trims and compresses the capture, or drops it if memory runs out. Slow, and safe to repeat. */
void gmd_entry_pack(struct gmd_entry *entry);

/* The reverse of its compression. Returns 0, -ENOMEM or -EBADMSG. */
int gmd_entry_unpack(struct gmd_buffer *out, const void *data, size_t size_bytes,
                     int64_t plain_bytes);

#endif
