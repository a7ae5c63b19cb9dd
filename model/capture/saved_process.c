/* Saves an ended process as a capture of its own, and loads it. The contracts are in ask.h. */
#include <errno.h>

#include "model/capture/trim.h"
#include "model/state/state.h"
#include "proto/frame.h"

struct saving {
    struct gmd_buffer *out;
    size_t max_bytes;
};

static int append(void *context, const Gmd__Event *event)
{
    const struct saving *saving = context;
    int r = gmd_frame_append(saving->out, &event->base, GMD_CAPTURE_FRAME_MAX_BYTES);
    return r == -EMSGSIZE || saving->out->size_bytes > saving->max_bytes ? -EFBIG : r;
}

static int save_node(struct saving *saving, const struct gmd_proc *proc, uint64_t unix_offset_ns)
{
    Gmd__Node node = GMD__NODE__INIT;
    Gmd__Event event = GMD__EVENT__INIT;

    node.format_version = GMD_CAPTURE_VERSION;
    node.release = GMD_VERSION;
    node.host = proc->source->host;
    node.unix_ns = proc->state.end_ns + unix_offset_ns;
    event.time_ns = proc->state.end_ns;
    event.body_case = GMD__EVENT__BODY_NODE;
    event.node = &node;
    return append(saving, &event);
}

/* Plots need the size of each GPU. What others hold there is no part of this process's record. */
static int save_gpus(struct saving *saving, const struct gmd_proc *proc)
{
    Gmd__GpuReading gpus[GMD_GPUS_MAX];
    Gmd__GpuReading *pointers[GMD_GPUS_MAX];
    Gmd__Reading reading = GMD__READING__INIT;
    Gmd__Event event = GMD__EVENT__INIT;

    for (size_t i = 0; i < proc->source->n_gpus; i++) {
        struct gmd_node_gpu *gpu = proc->source->gpus[i];
        gmd__gpu_reading__init(&gpus[i]);
        gpus[i].uuid = gpu->uuid;
        gpus[i].name = gpu->name;
        gpus[i].index = gpu->index;
        gpus[i].total_bytes = gpu->total_bytes;
        gpus[i].used_bytes = gpus[i].free_bytes = gpus[i].utilization_percent = GMD_NO_FIGURE;
        pointers[i] = &gpus[i];
    }
    reading.started_ns = reading.finished_ns = event.time_ns = proc->state.end_ns;
    reading.n_gpus = proc->source->n_gpus;
    reading.gpus = pointers;
    event.body_case = GMD__EVENT__BODY_READING;
    event.reading = &reading;
    return append(saving, &event);
}

int gmd_proc_save(const struct gmd_proc *proc, uint64_t unix_offset_ns, size_t max_bytes,
                  struct gmd_buffer *out)
{
    struct saving saving = {.out = out, .max_bytes = max_bytes};
    Gmd__Trailer trailer = GMD__TRAILER__INIT;
    Gmd__Event last = GMD__EVENT__INIT;

    last.time_ns = proc->state.end_ns;
    last.body_case = GMD__EVENT__BODY_TRAILER;
    last.trailer = &trailer;

    int r = gmd_buffer_append(out, GMD_CAPTURE_MAGIC, GMD_CAPTURE_MAGIC_BYTES);
    if (r == 0)
        r = save_node(&saving, proc, unix_offset_ns);
    if (r == 0)
        r = save_gpus(&saving, proc);
    if (r == 0)
        r = gmd_model_dump_process(proc->model, proc->key, proc->state.end_ns, append, &saving);
    /* Such a job has no row of its own. */
    if (r == 0 && proc->member.job && gmd_job_is_lone_process(proc->member.job))
        r = gmd_model_dump_job(proc->model, proc->key, proc->state.end_ns, append, &saving);
    if (r == 0)
        r = append(&saving, &last);
    if (r < 0)
        gmd_buffer_deinit(out);
    return r;
}

static int read_capture(struct gmd_model *model, const struct gmd_buffer *capture,
                        struct gmd_error *error)
{
    struct gmd_capture_reader *reader;

    if (gmd_capture_reader_new(&reader, model) < 0)
        return GMD_FAIL(error, -ENOMEM, "out of memory");
    int r = gmd_capture_reader_feed(reader, capture->data, capture->size_bytes, error);
    if (r == 0)
        r = gmd_capture_reader_finish(reader, error);
    gmd_capture_reader_free(reader);
    if (r == 0 && (model->procs.n != 1 || !gmd_proc_has_ended(model->procs.items[0])))
        return GMD_BAD_EVENT(error, "the capture is not of one ended process");
    return r;
}

int gmd_saved_load(struct gmd_proc **out, const struct gmd_buffer *capture, uint32_t key,
                   const struct gmd_model_options *like, struct gmd_error *error)
{
    struct gmd_model_options options = gmd_model_file_options();
    struct gmd_model *model;

    options.idle_after_ns = like->idle_after_ns;
    options.unused_after_ns = like->unused_after_ns;
    if (gmd_model_new(&model, &options) < 0)
        return GMD_FAIL(error, -ENOMEM, "out of memory");
    int r = read_capture(model, capture, error);
    if (r < 0) {
        gmd_model_free(model);
        return r;
    }
    *out = model->procs.items[0];
    (*out)->key = (*out)->source_key = key;
    return 0;
}

const struct gmd_model *gmd_saved_model(const struct gmd_proc *proc)
{
    return proc->model;
}

void gmd_saved_redate(struct gmd_proc *proc, const struct gmd_model *live)
{
    gmd_model_set_unix_offset(proc->model, gmd_model_unix_offset_ns(live));
}

void gmd_saved_free(struct gmd_proc *proc)
{
    if (proc)
        gmd_model_free(proc->model);
}

int gmd_saved_trim(struct gmd_buffer *capture, uint32_t key, size_t max_bytes)
{
    const struct gmd_model_options options = gmd_model_file_options();
    struct gmd_proc *proc = NULL;
    struct gmd_error error;

    int r = gmd_saved_load(&proc, capture, key, &options, &error);
    gmd_buffer_deinit(capture);
    if (r == 0)
        r = gmd_proc_trim(proc);
    if (r == 0)
        r = gmd_proc_save(proc, proc->source->unix_offset_ns, max_bytes, capture);
    gmd_saved_free(proc);
    return r;
}
