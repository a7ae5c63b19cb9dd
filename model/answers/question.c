/* What every topic needs of its question, and the object around its answer. */
#include <errno.h>

#include "common/common.h"
#include "model/answers/answers.h"
#include "model/answers/select.h"
#include "model/state/thinning.h"

#define SCHEMA 1U

static void write_thinning(struct gmd_writer *writer, const struct gmd_model *model)
{
    struct gmd_error note;
    bool is_open = false;

    for (const struct gmd_source *source = model->source; source; source = source->next) {
        if (!gmd_source_describe_thinning(source, &note))
            continue;
        if (!is_open)
            gmd_writer_open(writer, "thinned_captures", '[');
        is_open = true;
        gmd_writer_open(writer, NULL, '{');
        gmd_writer_text(writer, "host", source->host);
        gmd_write_time(writer, "until_time", source, source->thinning.until_ns);
        gmd_writer_uint(writer, "max_bytes", source->thinning.max_bytes);
        gmd_writer_uint(writer, "n_processes_left_out", source->thinning.n_processes_left_out);
        gmd_writer_text(writer, "note", note.message);
        gmd_writer_close(writer, '}');
    }
    if (is_open)
        gmd_writer_close(writer, ']');
}

struct gmd_writer gmd_answer_begin(const struct gmd_model *model, struct gmd_buffer *out)
{
    /* Stacks share their texts in the model but not in JSON, which can be far larger. */
    struct gmd_writer writer = {
        .out = out,
        .max_bytes = gmd_add_saturating(out->size_bytes,
                                        GMD_MAX(model->options.max_user_bytes / 8, 16U << 20))};

    gmd_writer_open(&writer, NULL, '{');
    gmd_writer_uint(&writer, "schema", SCHEMA);
    write_thinning(&writer, model);
    return writer;
}

int gmd_answer_end(struct gmd_writer *writer, size_t first_byte, int r, struct gmd_error *error)
{
    gmd_writer_close(writer, '}');
    if (r == 0)
        r = writer->error;
    if (r < 0)
        writer->out->size_bytes = first_byte;
    if (r == -EFBIG)
        return GMD_FAIL(error, -ENOMEM,
                        "the answer is too large for the daemon; make a capture with "
                        "`gpumemctl record` and ask again of the capture");
    return r == -ENOMEM ? GMD_FAIL(error, r, "out of memory") : r;
}

uint64_t gmd_question_now_ns(const struct gmd_question *question, const struct gmd_proc *proc)
{
    uint64_t now_ns = question->now_ns ? question->now_ns : proc->source->last_ns;

    if (gmd_proc_has_ended(proc))
        now_ns = proc->state.end_ns;
    return GMD_MAX(now_ns, proc->state.last_record_ns);
}

bool gmd_question_covers(const struct gmd_question *question, const struct gmd_proc_site *site)
{
    return gmd_kind_space(site->kind) == question->query->space &&
           (!site->gpu || gmd_process_gpu_matches(question->selector->gpu,
                                                  gmd_proc_gpu(question->proc, site->gpu)));
}
