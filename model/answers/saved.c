/* Answers that take in processes which were saved. The contracts are in ask.h. */
#include <errno.h>
#include <stdlib.h>

#include "common/common.h"
#include "model/state/state.h"

bool gmd_model_remembers(const struct gmd_model *model, uint32_t key, Gmd__Topic topic)
{
    for (size_t i = 0; topic == GMD__TOPIC__TOPIC_OOMS && i < model->n_forgotten; i++)
        if (model->forgotten[i]->key == key)
            return true;
    return gmd_model_find(model, key) != NULL;
}

static int add_warning(struct gmd_buffer *out, const char *warning)
{
    struct gmd_writer writer = {.out = out, .needs_comma = true, .max_bytes = SIZE_MAX};

    out->size_bytes--; /* The answer's closing brace. */
    gmd_writer_text(&writer, "history_warning", warning);
    gmd_writer_close(&writer, '}');
    return writer.error;
}

int gmd_model_answer_with(struct gmd_model *model, const struct gmd_loaded_procs *loaded,
                          const Gmd__Query *query, const struct gmd_viewer *viewer, uint64_t now_ns,
                          struct gmd_buffer *out, struct gmd_error *error)
{
    struct gmd_model joint = *model;

    joint.procs.items = calloc(model->procs.n + loaded->n_procs + 1, sizeof(struct gmd_proc *));
    if (!joint.procs.items)
        return GMD_FAIL(error, -ENOMEM, "out of memory");

    /* Their keys are above the model's own, which can therefore still be searched for. */
    for (size_t i = 0; i < model->procs.n; i++)
        joint.procs.items[i] = model->procs.items[i];
    for (size_t i = 0; i < loaded->n_procs; i++)
        joint.procs.items[joint.procs.n++] = loaded->procs[i];
    /* A job is looked for only if the model has none that matches. */
    if (query->topic == GMD__TOPIC__TOPIC_JOBS && loaded->n_procs > 0)
        joint.jobs = loaded->procs[0]->model->jobs;

    int r = gmd_model_answer(&joint, query, viewer, now_ns, out, error);
    free(joint.procs.items);
    if (r == 0 && *loaded->warning && add_warning(out, loaded->warning) < 0)
        return GMD_FAIL(error, -ENOMEM, "out of memory");
    return r;
}
