/* Follows a capture in a model of its own, to write it again smaller. The contract is in feed.h. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "common/common.h"
#include "model/capture/capture.h"
#include "model/capture/trim.h"
#include "model/ingest/ingest.h"
#include "model/jobs/jobs.h"

/* For each process, and for all together, unless the head is then too large. */
#define KEPT_CHANGES ((size_t)1 << 17)
#define KEPT_CHANGES_IN_ALL ((size_t)1 << 20)
#define FEWEST_CHANGES 128U
#define BYTES_BETWEEN_THINNINGS ((size_t)4 << 20)

struct gmd_thinner {
    struct gmd_model *model;
    struct gmd_capture_reader *reader;
    Gmd__Event *header, *reading, *trailer; /* The newest of each, or NULL. */
    struct gmd_buffer last_frame;           /* The Trailer as it came. */
    uint64_t n_left_out;
    bool has_trimmed;
    size_t fed_bytes; /* Since it last thinned. */
};

static int append(void *out, const Gmd__Event *event)
{
    return gmd_frame_append(out, &event->base, GMD_CAPTURE_FRAME_MAX_BYTES);
}

static int keep_event(void *context, const Gmd__Event *event, const struct gmd_frame *frame)
{
    struct gmd_thinner *thinner = context;
    Gmd__Event **kept = event->body_case == GMD__EVENT__BODY_NODE      ? &thinner->header
                        : event->body_case == GMD__EVENT__BODY_READING ? &thinner->reading
                        : event->body_case == GMD__EVENT__BODY_TRAILER ? &thinner->trailer
                                                                       : NULL;
    if (!kept)
        return 0;
    if (kept == &thinner->trailer &&
        gmd_buffer_append(&thinner->last_frame, frame->payload - GMD_FRAME_HEADER_BYTES,
                          frame->total_bytes) < 0)
        return -ENOMEM;

    if (*kept)
        gmd__event__free_unpacked(*kept, NULL);
    *kept = gmd__event__unpack(NULL, frame->payload_bytes, frame->payload);
    return *kept ? 0 : -ENOMEM;
}

int gmd_thinner_new(struct gmd_thinner **out)
{
    struct gmd_thinner *thinner = calloc(1, sizeof(*thinner));
    struct gmd_model_options options = gmd_model_file_options();

    /* The model must not thin a change log before the jobs' peaks have been taken from it. */
    options.shared_history_bytes = UINT64_MAX;
    options.history_points = 8 * KEPT_CHANGES_IN_ALL;
    if (!thinner || gmd_model_new(&thinner->model, &options) < 0 ||
        gmd_capture_reader_new(&thinner->reader, thinner->model) < 0) {
        gmd_thinner_free(thinner);
        return -ENOMEM;
    }
    gmd_capture_reader_watch(thinner->reader, keep_event, thinner);
    *out = thinner;
    return 0;
}

void gmd_thinner_free(struct gmd_thinner *thinner)
{
    if (!thinner)
        return;

    Gmd__Event *kept[] = {thinner->header, thinner->reading, thinner->trailer};
    for (size_t i = 0; i < GMD_COUNT(kept); i++)
        if (kept[i])
            gmd__event__free_unpacked(kept[i], NULL);
    gmd_buffer_deinit(&thinner->last_frame);
    gmd_capture_reader_free(thinner->reader);
    gmd_model_free(thinner->model);
    free(thinner);
}

/* Emits a checkpoint of each job. */
static int dump_jobs(const struct gmd_model *model, struct gmd_buffer *out)
{
    int r = 0;

    for (size_t i = 0; r == 0 && i < model->jobs.n; i++) {
        const struct gmd_job *job = model->jobs.items[i];
        if (job->members.n > 0)
            r = gmd_model_dump_job(model, job->members.items[0]->key, model->source->last_ns,
                                   append, out);
    }
    return r;
}

/* The jobs take their own checkpoints, so that their peaks no longer depend on the change logs. */
static int settle_jobs(struct gmd_model *model)
{
    struct gmd_buffer events = {0};
    struct gmd_frame frame;
    struct gmd_error error;

    int r = dump_jobs(model, &events);
    for (size_t at = 0; r == 0 && at < events.size_bytes; at += frame.total_bytes) {
        r = gmd_frame_parse(&frame, events.data + at, events.size_bytes - at, SIZE_MAX);
        if (r < 0)
            break;
        Gmd__Event *event = gmd__event__unpack(NULL, frame.payload_bytes, frame.payload);
        r = event ? gmd_model_apply(model, event, &error) : -ENOMEM;
        if (event)
            gmd__event__free_unpacked(event, NULL);
    }
    gmd_buffer_deinit(&events);
    return r;
}

/* What a job has yet to merge is spared if it may be, since its peak would become an estimate. */
static int thin(struct gmd_thinner *thinner, size_t n_changes, bool spares_unmerged)
{
    struct gmd_model *model = thinner->model;
    int r = settle_jobs(model);

    n_changes = GMD_MIN(n_changes, KEPT_CHANGES_IN_ALL / GMD_MAX(model->procs.n, 1));
    for (size_t i = 0; r == 0 && i < model->procs.n; i++) {
        struct gmd_proc *proc = model->procs.items[i];
        const struct gmd_job *job = proc->member.job;
        r = gmd_proc_thin(proc, GMD_MAX(n_changes, FEWEST_CHANGES),
                          job && spares_unmerged ? job->past.merged_ns : UINT64_MAX);
    }
    thinner->fed_bytes = 0;
    return r;
}

int gmd_thinner_feed(struct gmd_thinner *thinner, const uint8_t *data, size_t size_bytes,
                     struct gmd_error *error)
{
    int r = gmd_capture_reader_feed(thinner->reader, data, size_bytes, error);

    thinner->fed_bytes += size_bytes;
    if (r == 0 && thinner->header && thinner->fed_bytes >= BYTES_BETWEEN_THINNINGS &&
        (r = thin(thinner, KEPT_CHANGES, true)) < 0)
        gmd_error_set(error, "cannot follow the capture: %s", strerror(-r));
    return r;
}

/* Replaces the buffer's contents with a capture of the state. */
static int dump(const struct gmd_thinner *thinner, const struct gmd_thinning *thinning,
                struct gmd_buffer *out)
{
    const struct gmd_model *model = thinner->model;
    Gmd__Thinning said = GMD__THINNING__INIT;
    Gmd__Event header = *thinner->header;
    Gmd__Node node = *header.node;

    said.until_ns = thinning->until_ns;
    said.max_bytes = thinning->max_bytes;
    said.n_processes_left_out = thinning->n_processes_left_out;
    said.has_trimmed_stacks = thinning->has_trimmed_stacks;
    node.thinning = thinning->until_ns ? &said : NULL;
    header.node = &node;

    out->size_bytes = 0;
    int r = gmd_buffer_append(out, GMD_CAPTURE_MAGIC, GMD_CAPTURE_MAGIC_BYTES);
    if (r == 0)
        r = append(out, &header);
    if (r == 0 && thinner->reading)
        r = append(out, thinner->reading);
    for (size_t i = 0; r == 0 && i < model->procs.n; i++)
        r = gmd_model_dump_process(model, model->procs.items[i]->key, 0, append, out);
    if (r == 0)
        r = dump_jobs(model, out);
    return r == 0 && thinner->trailer ? gmd_thinner_write_trailer(thinner, out) : r;
}

static int trim_ended(struct gmd_thinner *thinner)
{
    const struct gmd_model *model = thinner->model;
    int r = 0;

    for (size_t i = 0; r == 0 && i < model->procs.n; i++) {
        struct gmd_proc *proc = model->procs.items[i];
        if (!gmd_proc_has_ended(proc))
            continue;
        thinner->has_trimmed |= proc->defined.stacks.n > GMD_TRIMMED_STACKS;
        r = gmd_proc_trim(proc);
    }
    return r;
}

static bool is_in_checkpoint(const struct gmd_proc *proc)
{
    return gmd_proc_has_ended(proc) &&
           (!proc->member.job || proc->state.end_ns <= proc->member.job->past.merged_ns);
}

/* The older half of those that have ended. A job's checkpoint needs one process to belong to. */
static bool leave_out_ended(struct gmd_thinner *thinner)
{
    struct gmd_model *model = thinner->model;
    size_t n = 0;

    for (size_t i = 1; i < model->procs.n; i++)
        n += is_in_checkpoint(model->procs.items[i]);
    n = (n + 1) / 2;
    for (size_t i = 0; i < n; i++)
        thinner->n_left_out += gmd_model_forget_oldest(model, NULL, 0);
    /* From now on only the checkpoints count them. */
    for (size_t i = 0; i < model->jobs.n; i++)
        model->jobs.items[i]->n_processes = model->jobs.items[i]->members.n;
    return n > 0;
}

static int dump_thinned(const struct gmd_thinner *thinner, struct gmd_thinning *thinning,
                        struct gmd_buffer *out)
{
    thinning->until_ns = GMD_MAX(thinner->model->source->last_ns, 1);
    thinning->n_processes_left_out = thinner->n_left_out;
    thinning->has_trimmed_stacks = thinner->has_trimmed;
    return dump(thinner, thinning, out);
}

int gmd_thinner_write_head(struct gmd_thinner *thinner, uint64_t wanted_bytes, uint64_t max_bytes,
                           struct gmd_thinning *thinning, struct gmd_buffer *out)
{
    int r = thinner->header ? 0 : -ENODATA;

    for (size_t n = KEPT_CHANGES; r == 0 && n >= FEWEST_CHANGES; n /= 2) {
        if ((r = thin(thinner, n, true)) == 0)
            r = dump_thinned(thinner, thinning, out);
        if (r == 0 && out->size_bytes <= wanted_bytes)
            return 0;
    }
    /* Each of these costs more than the one before. */
    if (r == 0 && out->size_bytes > max_bytes && (r = trim_ended(thinner)) == 0)
        r = dump_thinned(thinner, thinning, out);
    while (r == 0 && out->size_bytes > max_bytes && leave_out_ended(thinner))
        r = dump_thinned(thinner, thinning, out);
    if (r == 0 && out->size_bytes > max_bytes && (r = thin(thinner, FEWEST_CHANGES, false)) == 0)
        r = dump_thinned(thinner, thinning, out);
    return r == 0 && out->size_bytes > max_bytes ? -EFBIG : r;
}

int gmd_thinner_write_trailer(const struct gmd_thinner *thinner, struct gmd_buffer *out)
{
    const struct gmd_buffer *last = &thinner->last_frame;
    return thinner->trailer ? gmd_buffer_append(out, last->data, last->size_bytes) : -ENODATA;
}

int gmd_thinner_write_summary(struct gmd_thinner *thinner, const struct gmd_thinning *thinning,
                              uint64_t offset, struct gmd_buffer *out)
{
    if (!thinner->trailer || thinning->n_processes_left_out != thinner->n_left_out)
        return -ENODATA;

    struct gmd_buffer state = {0};
    int r = thin(thinner, FEWEST_CHANGES, false);
    if (r == 0)
        r = dump(thinner, thinning, &state);
    if (r == 0)
        r = gmd_summary_write(&state, thinner->trailer, offset, out);
    gmd_buffer_deinit(&state);
    return r;
}
