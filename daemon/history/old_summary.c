#include "daemon/history/old_summary.h"

#include <stdio.h>
#include <string.h>

#include "common/common.h"
#include "daemon/history/entry.h"
#include "model/feed.h"

#define UNPACKED_MAX_BYTES (64 * GMD_MIB)
#define MEMBER_BYTES 112U

/* In a text, the quotes would have been escaped. */
#define FOOTPRINT_KEY "\"footprint_exact\":"
#define ALLOCATED_KEY "\"peak_allocated_bytes\":"
#define DRIVER_KEY "\"peak_driver_bytes\":"
#define UUID_KEY "\"uuid\":"

/* The row itself, or the processes of a job. */
#define CAPTURES_OF_ROW                                                                            \
    "SELECT plain_bytes, data FROM captures WHERE id = ?1 OR id IN ("                              \
    "SELECT p.id FROM ended j JOIN ended p INDEXED BY ended_by_job"                                \
    " WHERE j.id = ?1 AND j.kind = 'job' AND p.job_name = j.job_name AND p.kind = 'process'"       \
    " AND p.end_ns BETWEEN j.start_ns AND j.end_ns AND p.job_kind = j.job_kind"                    \
    " AND p.daemon_ns = j.daemon_ns AND p.uid IS j.uid)"

/* The highest footprint of any of those processes on each GPU. */
struct estimates {
    struct estimate {
        char member[MEMBER_BYTES]; /* The GPU's UUID, as a summary has it. */
        int64_t bytes;
    } gpus[GMD_GPUS_MAX];
    size_t n_gpus;
};

static void add_process(struct estimates *estimates, const struct gmd_proc *proc)
{
    struct gmd_proc_gpu_stats gpu;
    struct estimate wanted = {.bytes = GMD_NO_FIGURE};

    for (size_t cursor = 0; gmd_proc_next_gpu(proc, &cursor, 0, 0, &gpu);) {
        size_t i = 0;
        snprintf(wanted.member, sizeof(wanted.member), UUID_KEY "\"%s\"", gpu.uuid);
        while (i < estimates->n_gpus && strcmp(estimates->gpus[i].member, wanted.member) != 0)
            i++;
        if (i == GMD_GPUS_MAX)
            continue;
        if (i == estimates->n_gpus)
            estimates->gpus[estimates->n_gpus++] = wanted;
        estimates->gpus[i].bytes = GMD_MAX(estimates->gpus[i].bytes, gpu.peak_footprint_bytes);
    }
}

/* A capture that cannot be read adds nothing. */
static void read_captures(struct estimates *estimates, struct gmd_database *database, int64_t id,
                          size_t *unpacked_bytes)
{
    const struct gmd_model_options options = gmd_model_file_options();
    sqlite3_stmt *row = gmd_sql_start(database, CAPTURES_OF_ROW, &GMD_SQL_INT(id));

    while (*unpacked_bytes < UNPACKED_MAX_BYTES && gmd_sql_next(database, row)) {
        const void *data = sqlite3_column_blob(row, 1);
        struct gmd_buffer capture = {0};
        struct gmd_proc *proc = NULL;
        struct gmd_error error;

        if (gmd_entry_unpack(&capture, data, (size_t)sqlite3_column_bytes(row, 1),
                             sqlite3_column_int64(row, 0)) == 0 &&
            gmd_saved_load(&proc, &capture, 1, &options, &error) == 0)
            add_process(estimates, proc);
        *unpacked_bytes += capture.size_bytes;
        gmd_saved_free(proc);
        gmd_buffer_deinit(&capture);
    }
    sqlite3_finalize(row);
}

/* Returns what follows the text, or NULL. */
static const uint8_t *find(const uint8_t *at, const uint8_t *end, const char *text)
{
    const uint8_t *found = memmem(at, (size_t)(end - at), text, strlen(text));
    return found ? found + strlen(text) : NULL;
}

static int64_t read_figure(const uint8_t *at, const uint8_t *end)
{
    int64_t bytes = GMD_NO_FIGURE;

    for (; at && at < end && *at >= '0' && *at <= '9' && bytes < INT64_MAX / 100; at++)
        bytes = GMD_MAX(bytes, 0) * 10 + (*at - '0');
    return bytes;
}

/* The text from at to end has the figures of one GPU, or with no UUID those of a whole job. */
static int64_t estimate_bytes(const struct estimates *estimates, const uint8_t *at,
                              const uint8_t *end)
{
    int64_t allocated_bytes = read_figure(find(at, end, ALLOCATED_KEY), end);
    int64_t driver_bytes = read_figure(find(at, end, DRIVER_KEY), end);
    int64_t bytes = GMD_MAX(allocated_bytes, driver_bytes);
    bool is_total = !find(at, end, UUID_KEY);

    for (size_t i = 0; i < estimates->n_gpus; i++)
        if (is_total || find(at, end, estimates->gpus[i].member))
            bytes = GMD_MAX(bytes, estimates->gpus[i].bytes);
    return bytes;
}

/* A piece that continues the summary brings its own comma. */
static void append(struct gmd_writer *writer, const uint8_t *at, const uint8_t *end, bool continues)
{
    writer->needs_comma = writer->needs_comma && !continues;
    gmd_writer_splice(
        writer, &(struct gmd_buffer){.data = (uint8_t *)at, .size_bytes = (size_t)(end - at)});
}

void gmd_splice_summary(struct gmd_writer *writer, const struct gmd_buffer *summary,
                        struct gmd_database *database, int64_t id, size_t *unpacked_bytes)
{
    const uint8_t *at = summary->data;
    const uint8_t *end = at + summary->size_bytes;
    struct estimates estimates;

    if (find(at, end, FOOTPRINT_KEY) || !find(at, end, DRIVER_KEY)) {
        gmd_writer_splice(writer, summary);
        return;
    }

    estimates.n_gpus = 0;
    read_captures(&estimates, database, id, unpacked_bytes);
    for (const uint8_t *next; (next = find(at, end, DRIVER_KEY)); at = next) {
        while (next < end && *next != ',' && *next != '}')
            next++;
        append(writer, at, next, at != summary->data);
        gmd_writer_figure(writer, "peak_footprint_bytes", estimate_bytes(&estimates, at, next));
        gmd_writer_bool(writer, "footprint_exact", false);
    }
    append(writer, at, end, true);
}
