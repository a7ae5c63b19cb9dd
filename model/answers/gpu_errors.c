#include "model/answers/gpu_errors.h"

#include <string.h>

#include "model/answers/select.h"

/* Captures of one host each carry its readings, and the newest counts. */
static bool is_outdated(const struct gmd_model *model, const struct gmd_source *source)
{
    bool is_later = false;

    for (const struct gmd_source *other = model->source; other; other = other->next) {
        if (other != source && strcmp(other->host, source->host) == 0 &&
            other->reading_finished_ns &&
            gmd_source_reading_unix_ns(other) + is_later > gmd_source_reading_unix_ns(source))
            return true;
        is_later |= other == source;
    }
    return false;
}

static bool is_asked_about(const char *pattern, const struct gmd_source *source,
                           const struct gmd_gpu_error *error)
{
    const struct gmd_node_gpu *gpu = gmd_source_find_gpu(source, error->uuid);
    return gmd_gpu_matches(pattern, error->uuid,
                           gpu ? gpu : &(struct gmd_node_gpu){.index = error->index});
}

const struct gmd_gpu_error *gmd_list_gpu_errors(const struct gmd_question *question,
                                                struct gmd_writer *writer)
{
    const struct gmd_gpu_error *worst = NULL;

    for (const struct gmd_source *source = question->model->source; source; source = source->next) {
        if (!source->gpu_errors || is_outdated(question->model, source))
            continue;
        for (size_t i = 0; i < source->n_gpu_errors; i++) {
            const struct gmd_gpu_error *error = &source->gpu_errors[i];
            if (!is_asked_about(question->selector->gpu, source, error))
                continue;
            if (!worst || error->is_failure > worst->is_failure)
                worst = error;
            if (!writer)
                continue;
            gmd_writer_open(writer, NULL, '{');
            gmd_writer_uint(writer, "index", error->index);
            gmd_writer_text(writer, "uuid", *error->uuid ? error->uuid : NULL);
            gmd_writer_text(writer, "host", *source->host ? source->host : NULL);
            gmd_writer_text(writer, "message", error->message);
            gmd_writer_bool(writer, "failed", error->is_failure);
            gmd_writer_close(writer, '}');
        }
    }
    return worst;
}
