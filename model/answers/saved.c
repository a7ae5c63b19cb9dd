/* Answers that take in processes which were saved. The contracts are in ask.h. */
#include <errno.h>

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
    size_t n_lent = loaded->n_procs;

    if (gmd_array_reserve(&model->procs.items, &model->procs.capacity, model->procs.n + n_lent,
                          sizeof(struct gmd_proc *)) < 0)
        return GMD_FAIL(error, -ENOMEM, "out of memory");

    /* Their keys are above the model's own, which can therefore still be searched for. */
    for (size_t i = 0; i < n_lent; i++)
        model->procs.items[model->procs.n++] = loaded->procs[i];
    int r = gmd_model_answer(model, query, viewer, now_ns, out, error);
    model->procs.n -= n_lent;

    if (r == 0 && *loaded->warning && add_warning(out, loaded->warning) < 0)
        return GMD_FAIL(error, -ENOMEM, "out of memory");
    return r;
}
