#include "daemon/history/entry.h"

#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#include "common/array.h"
#include "common/text.h"
#include "model/answer.h"
#include "model/jobs/name.h"
#include "model/past.h"

#define SUMMARY_MAX_BYTES GMD_MIB
#define KEY_MEMBER "\"key\":"

/* No process has this user, so it sees what everyone may. */
static const struct gmd_viewer stranger = {.uid = UINT32_MAX};

/* The daemon's own, as in live answers, unless the wall clock has been set since it started. */
static uint64_t unix_offset_ns(const struct gmd_source *source)
{
    uint64_t offset_ns = gmd_clock_ns(CLOCK_REALTIME) - gmd_now_ns();
    uint64_t step_ns = offset_ns - source->unix_offset_ns;
    return GMD_MIN(step_ns, 0 - step_ns) < 2 * GMD_SECOND ? source->unix_offset_ns : offset_ns;
}

static int64_t unix_ns(const struct gmd_source *source, uint64_t time_ns)
{
    return time_ns ? (int64_t)gmd_source_unix_ns(source, time_ns) : GMD_UNKNOWN;
}

/* A live key means nothing after a restart. In a text, the quotes would have been escaped. */
static void cut_key(struct gmd_buffer *summary)
{
    uint8_t *end = summary->data + summary->size_bytes;
    uint8_t *key = memmem(summary->data, summary->size_bytes, KEY_MEMBER, strlen(KEY_MEMBER));
    const uint8_t *comma = key ? memchr(key, ',', (size_t)(end - key)) : NULL;

    if (!comma)
        return;
    memmove(key, comma + 1, (size_t)(end - comma - 1));
    summary->size_bytes -= (size_t)(comma + 1 - key);
}

static int summarize_process(struct gmd_buffer *out, const struct gmd_proc *proc)
{
    static const Gmd__Query query = GMD__QUERY__INIT;
    static const Gmd__Selector selector = GMD__SELECTOR__INIT;
    struct gmd_writer writer = {.out = out, .max_bytes = SUMMARY_MAX_BYTES};
    const struct gmd_question question = {.model = proc->model,
                                          .query = &query,
                                          .selector = &selector,
                                          .viewer = &stranger,
                                          .writer = &writer};

    gmd_write_process(&question, proc);
    if (!writer.error)
        cut_key(out);
    return writer.error;
}

static int64_t highest_peak(const struct gmd_proc *proc)
{
    uint64_t bytes = 0;

    for (size_t i = 0; i < proc->holdings.n; i++) {
        const struct gmd_book *book = &proc->holdings.items[i]->books[GMD__SPACE__SPACE_DEVICE];
        bytes = GMD_MAX(bytes, book->account.peak_bytes);
    }
    return gmd_proc_has_ledger(proc) ? (int64_t)bytes : GMD_UNKNOWN;
}

struct gmd_entry *gmd_entry_of_process(const struct gmd_proc *proc, size_t max_capture_bytes)
{
    struct gmd_entry *entry = malloc(sizeof(*entry));
    if (!entry)
        return NULL;

    struct gmd_source source = *proc->source;
    struct gmd_proc dated = *proc;
    source.unix_offset_ns = unix_offset_ns(proc->source);
    dated.source = &source;
    *entry = (struct gmd_entry){
        .live_key = proc->key,
        .pid = proc->pid ? proc->pid : GMD_UNKNOWN,
        .uid = proc->has_uid ? proc->uid : GMD_UNKNOWN,
        .rank = proc->has_rank ? proc->rank : GMD_UNKNOWN,
        .start_ns = unix_ns(&source, proc->state.start_ns),
        .end_ns = unix_ns(&source, proc->state.end_ns),
        .peak_allocated_bytes = highest_peak(proc),
        .is_exact = !gmd_proc_incomplete_reason(proc),
        .n_ooms = proc->n_ooms + proc->state.n_ooms_dropped + proc->state.n_ooms_unreported,
    };
    gmd_text_copy(entry->command, sizeof(entry->command), proc->command ? proc->command : "");
    gmd_proc_job(proc, entry->job);
    gmd_proc_inner_name(proc, GMD_JOB_CONTAINER, entry->inner_container);
    gmd_proc_inner_name(proc, GMD_JOB_RUN, entry->inner_run);
    if (summarize_process(&entry->summary, &dated) < 0) {
        gmd_entry_free(entry);
        return NULL;
    }
    gmd_past_save(proc, source.unix_offset_ns,
                  GMD_MIN(max_capture_bytes, GMD_ENTRY_CAPTURE_MAX_BYTES), &entry->capture);
    return entry;
}

struct gmd_entry *gmd_entry_of_job(const struct gmd_job *job)
{
    struct gmd_job_view view;
    struct gmd_entry *entry = gmd_job_measure(job, 0, 0, &view) < 0 ? NULL : malloc(sizeof(*entry));
    if (!entry)
        return NULL;

    struct gmd_source source = *job->source;
    struct gmd_job dated = *job;
    source.unix_offset_ns = unix_offset_ns(job->source);
    dated.source = &source;
    *entry = (struct gmd_entry){
        .is_job = true,
        .live_key = job->id,
        .pid = GMD_UNKNOWN,
        .uid = job->has_uid ? job->uid : GMD_UNKNOWN,
        .rank = GMD_UNKNOWN,
        .start_ns = unix_ns(&source, job->start_ns),
        .end_ns = unix_ns(&source, job->end_ns),
        .peak_allocated_bytes = view.total.peak_allocated_bytes,
        .is_exact = !view.inexact_reason[0] && !view.is_provisional,
    };
    gmd_text_copy(entry->command, sizeof(entry->command), job->command ? job->command : "");
    gmd_text_copy(entry->job, sizeof(entry->job), job->name);

    struct gmd_writer writer = {.out = &entry->summary, .max_bytes = SUMMARY_MAX_BYTES};
    gmd_write_job(&writer, &dated, &view);
    if (writer.error) {
        gmd_entry_free(entry);
        return NULL;
    }
    cut_key(&entry->summary);
    return entry;
}

void gmd_entry_free(struct gmd_entry *entry)
{
    if (!entry)
        return;
    gmd_buffer_deinit(&entry->summary);
    gmd_buffer_deinit(&entry->capture);
    free(entry);
}

static int trim(struct gmd_buffer *capture, uint32_t key)
{
    const struct gmd_model_options options = gmd_model_file_options();
    struct gmd_proc *proc = NULL;
    struct gmd_error error;

    int r = gmd_past_load(&proc, capture, key, &options, &error);
    gmd_buffer_deinit(capture);
    if (r == 0)
        r = gmd_past_trim(proc);
    if (r == 0)
        r = gmd_past_save(proc, proc->source->unix_offset_ns, GMD_ENTRY_CAPTURE_MAX_BYTES, capture);
    gmd_past_free(proc);
    return r;
}

void gmd_entry_pack(struct gmd_entry *entry)
{
    struct gmd_buffer *capture = &entry->capture;
    struct gmd_buffer packed = {0};

    if (capture->size_bytes == 0 || entry->plain_bytes > 0)
        return;
    if (trim(capture, entry->live_key) == 0) {
        uLongf size_bytes = compressBound(capture->size_bytes);
        if (gmd_buffer_reserve(&packed, size_bytes) == 0 &&
            compress(packed.data, &size_bytes, capture->data, capture->size_bytes) == Z_OK) {
            packed.size_bytes = size_bytes;
            entry->plain_bytes = capture->size_bytes;
        }
    }
    gmd_buffer_deinit(capture);
    *capture = packed;
}

int gmd_entry_unpack(struct gmd_buffer *out, const void *data, size_t size_bytes,
                     int64_t plain_bytes)
{
    if (plain_bytes <= 0 || (uint64_t)plain_bytes > GMD_ENTRY_CAPTURE_MAX_BYTES)
        return -EBADMSG;
    if (gmd_buffer_reserve(out, (size_t)plain_bytes) < 0)
        return -ENOMEM;

    uLongf n_bytes = (uLongf)plain_bytes;
    int status = uncompress(out->data, &n_bytes, data, size_bytes);
    if (status != Z_OK)
        return status == Z_MEM_ERROR ? -ENOMEM : -EBADMSG;
    out->size_bytes = n_bytes;
    return 0;
}
