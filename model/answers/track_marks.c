/* What stands beside a timeline's points: its processes, gaps and failed allocations. */
#include "common/common.h"
#include "model/answers/allocators.h"
#include "model/answers/select.h"
#include "model/answers/tracks.h"

static void write_gap(const struct gmd_timeline *timeline, struct gmd_writer *writer,
                      uint64_t from_ns, uint64_t to_ns)
{
    if (from_ns > timeline->to_ns || to_ns < timeline->from_ns)
        return;
    gmd_writer_open(writer, NULL, '[');
    gmd_writer_seconds(writer, NULL, GMD_MAX(from_ns, timeline->from_ns));
    gmd_writer_seconds(writer, NULL, GMD_MIN(to_ns, timeline->to_ns));
    gmd_writer_close(writer, ']');
}

/* True while records are being lost, and no snapshot has closed the gap yet. */
static bool has_open_gap(const struct gmd_proc *proc)
{
    const Gmd__ProcessState *state = &proc->state;

    return state->awaits_snapshot || state->has_dropped || proc->status.refused_reason ||
           proc->status.disconnect_reason ||
           (state->disconnected && !state->end_ns && !state->goodbye_ns);
}

static void write_gaps(const struct gmd_timeline *timeline, const struct gmd_question *question,
                       const struct gmd_timeline_member *member)
{
    const struct gmd_proc *proc = member->proc;
    uint64_t offset_ns = member->offset_ns;

    for (size_t i = 0; i < proc->gaps.n; i++)
        write_gap(timeline, question->writer, proc->gaps.times_ns[i][0] + offset_ns,
                  proc->gaps.times_ns[i][1] + offset_ns);
    if (has_open_gap(proc))
        write_gap(timeline, question->writer,
                  GMD_MAX(proc->state.last_record_ns, proc->state.start_ns) + offset_ns,
                  gmd_question_now_ns(question, proc) + offset_ns);
}

static bool is_about(const struct gmd_question *question, const struct gmd_oom *oom)
{
    if (gmd_space_is_in_allocator(question->query->space))
        return oom->allocator && gmd_process_gpu_matches(question->selector->gpu, oom->proc_gpu);
    return gmd_question_covers(question, &question->proc->defined.sites.items[oom->state.site - 1]);
}

static void write_ooms(const struct gmd_timeline *timeline, const struct gmd_question *question,
                       const struct gmd_timeline_member *member)
{
    const struct gmd_proc *proc = member->proc;
    struct gmd_writer *writer = question->writer;
    struct gmd_question about = *question;

    about.proc = proc;
    for (size_t i = 0; i < proc->ooms.n; i++) {
        const struct gmd_oom *oom = proc->ooms.reports[i];
        uint64_t first_ns = oom->state.first_ns + member->offset_ns;
        uint64_t last_ns = oom->state.last_ns + member->offset_ns;
        if (!is_about(&about, oom) ||
            (!timeline->is_whole && (last_ns < timeline->from_ns || first_ns > timeline->to_ns)))
            continue;

        gmd_writer_open(writer, NULL, '{');
        gmd_writer_seconds(writer, "time", first_ns);
        gmd_writer_seconds(writer, "last_time", last_ns);
        gmd_writer_uint(writer, "count", oom->state.count);
        gmd_writer_known(writer, "requested_bytes", oom->state.requested_bytes > 0,
                         oom->state.requested_bytes);
        gmd_writer_known(writer, "pid", proc->identity.pid != 0, proc->identity.pid);
        gmd_writer_uint(writer, "key", proc->key);
        gmd_writer_text(writer, "gpu", oom->proc_gpu ? oom->proc_gpu->uuid : NULL);
        gmd_writer_close(writer, '}');
    }
}

void gmd_timeline_write_marks(const struct gmd_timeline *timeline,
                              const struct gmd_question *question)
{
    struct gmd_writer *writer = question->writer;

    gmd_writer_open(writer, "processes", '[');
    for (size_t i = 0; i < timeline->members.n; i++) {
        gmd_writer_open(writer, NULL, '{');
        gmd_write_identity(question, timeline->members.items[i].proc);
        gmd_write_allocators(question, timeline->members.items[i].proc);
        gmd_writer_close(writer, '}');
    }
    gmd_writer_close(writer, ']');
    gmd_writer_uint(writer, "n_hidden", timeline->n_hidden);
    gmd_writer_uint(writer, "n_untraced", timeline->n_untraced);

    gmd_writer_open(writer, "gaps", '[');
    for (size_t i = 0; i < timeline->members.n; i++)
        write_gaps(timeline, question, &timeline->members.items[i]);
    gmd_writer_close(writer, ']');

    gmd_writer_open(writer, "ooms", '[');
    for (size_t i = 0; i < timeline->members.n; i++)
        write_ooms(timeline, question, &timeline->members.items[i]);
    gmd_writer_close(writer, ']');
}
