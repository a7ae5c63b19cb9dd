/* ooms: the failed allocations of all processes, forgotten ones too. */
#include <errno.h>
#include <stdlib.h>

#include "common/common.h"
#include "model/allocators/roles.h"
#include "model/answers/allocators.h"
#include "model/answers/group_fields.h"
#include "model/answers/select.h"
#include "model/ooms/ooms.h"
#include "model/stacks/oom_stacks.h"

struct entry {
    const struct gmd_proc *proc;
    const struct gmd_oom *oom;
};

struct entries {
    GMD_TABLE(struct entry) table;
    uint64_t n_dropped;
};

static void write_kept(struct gmd_writer *writer, const char *key, const struct gmd_oom *oom,
                       enum gmd_oom_list list)
{
    gmd_writer_open(writer, key, '[');
    for (size_t i = 0; i < oom->stacks->n_largest[list]; i++)
        gmd_write_group(writer, &oom->stacks->largest[list][i], GMD_GROUP_PLAIN);
    gmd_writer_close(writer, ']');
}

static void write_largest(const struct gmd_question *question, const struct gmd_proc *proc,
                          const struct gmd_oom *oom, bool of_tensors)
{
    const char *key = of_tensors ? "largest_tensors" : "largest";
    struct gmd_writer *writer = question->writer;

    if (of_tensors && !oom->has_tensors) {
        gmd_writer_null(writer, key);
    } else if (oom->is_forgotten) {
        write_kept(writer, key, oom, of_tensors ? GMD_OOM_LARGEST_TENSORS : GMD_OOM_LARGEST);
    } else if (!writer->error) {
        struct gmd_site_groups groups;
        writer->error =
            gmd_oom_groups_init(&groups, proc, oom, question->query->all_frames, of_tensors);
        gmd_write_groups(writer, key, &groups, GMD_OOM_LARGEST_GROUPS, GMD_GROUP_PLAIN);
        gmd_site_groups_deinit(&groups);
    }
}

static void write_stacks(const struct gmd_question *question, const struct gmd_proc *proc,
                         const struct gmd_oom *oom, struct gmd_site_groups *growing)
{
    struct gmd_writer *writer = question->writer;

    if (!gmd_viewer_may_see(question->viewer, proc) || (oom->is_forgotten && !oom->stacks)) {
        gmd_writer_null(writer, "frames");
        gmd_writer_null(writer, "growing");
        gmd_writer_null(writer, "largest");
        gmd_writer_null(writer, "largest_tensors");
        return;
    }
    if (oom->is_forgotten) {
        gmd_write_shown_frames(writer, &oom->stacks->failed);
        write_kept(writer, "growing", oom, GMD_OOM_GROWING);
    } else {
        struct gmd_shown_stack shown = {0};
        if (gmd_oom_fill_request(&shown, proc, oom, question->query->all_frames) < 0)
            writer->error = -ENOMEM;
        gmd_write_shown_frames(writer, &shown);
        gmd_shown_stack_deinit(&shown);
        gmd_write_groups(writer, "growing", growing, GMD_OOM_LARGEST_GROUPS, GMD_GROUP_PLAIN);
    }
    write_largest(question, proc, oom, false);
    write_largest(question, proc, oom, true);
}

static void write_explanation(struct gmd_writer *writer, const struct gmd_proc *proc,
                              const struct gmd_oom *oom, const struct gmd_oom_evidence *evidence)
{
    struct gmd_oom_diagnosis diagnosis = gmd_oom_diagnose(proc, oom, evidence);
    struct gmd_oom_advice advice[GMD_OOM_ADVICE_MAX];
    size_t n_advice = gmd_oom_advise(proc, oom, evidence, &diagnosis, advice);

    gmd_writer_figure(writer, "missing_bytes", diagnosis.missing_bytes);
    gmd_write_growth(writer, evidence->rate);
    gmd_write_roles(writer, "roles", evidence->has_roles ? &evidence->roles : NULL);
    gmd_writer_open(writer, "advice", '[');
    for (size_t i = 0; i < n_advice; i++) {
        gmd_writer_open(writer, NULL, '{');
        gmd_writer_text(writer, "change", advice[i].change);
        gmd_writer_int(writer, "bytes", advice[i].bytes);
        gmd_writer_bool(writer, "at_most", advice[i].is_at_most);
        gmd_writer_text(writer, "role", advice[i].role);
        gmd_writer_close(writer, '}');
    }
    gmd_writer_close(writer, ']');
    gmd_write_allocators_of_oom(writer, proc, oom, &diagnosis);
}

static const char *outcome(const struct gmd_proc *proc, const struct gmd_oom *oom)
{
    if (gmd_oom_is_recovered(proc, oom))
        return "recovered";
    return gmd_proc_has_ended(proc) ? "fatal" : "pending";
}

static void write_holders(struct gmd_writer *writer, const struct gmd_oom *oom, bool has_titles)
{
    gmd_writer_open(writer, "holders", '[');
    for (size_t i = 0; i < oom->n_holders; i++) {
        const Gmd__OomHolder *holder = &oom->holders[i];

        gmd_writer_open(writer, NULL, '{');
        gmd_writer_known(writer, "pid", holder->pid != 0, holder->pid);
        gmd_writer_figure(writer, "bytes", holder->bytes);
        gmd_writer_known(writer, "uid", holder->has_uid, holder->uid);
        gmd_writer_text(writer, "command", *holder->command ? holder->command : NULL);
        gmd_writer_text(writer, "title", has_titles && *holder->title ? holder->title : NULL);
        if (holder->known)
            gmd_writer_bool(writer, "traced", holder->traced);
        else
            gmd_writer_null(writer, "traced");
        gmd_writer_close(writer, '}');
    }
    gmd_writer_close(writer, ']');
}

static void write_oom(const struct gmd_question *question, const struct gmd_proc *proc,
                      const struct gmd_oom *oom)
{
    struct gmd_writer *writer = question->writer;
    const Gmd__OomState *state = &oom->state;
    const struct gmd_process_gpu *proc_gpu = oom->proc_gpu;
    struct gmd_oom_evidence evidence;
    struct gmd_site_groups growing;

    int r = gmd_oom_find_evidence(proc, oom, question->query->all_frames, &evidence, &growing);
    if (!writer->error)
        writer->error = r;
    gmd_writer_open(writer, NULL, '{');
    gmd_write_identity(question, proc);
    gmd_write_time(writer, "time", proc->source, state->first_ns);
    gmd_write_time(writer, "last_time", proc->source, state->last_ns);
    gmd_writer_uint(writer, "count", state->count);
    gmd_writer_text(writer, "gpu", proc_gpu ? proc_gpu->uuid : NULL);
    gmd_writer_figure(writer, "gpu_index",
                      proc_gpu && proc_gpu->device ? proc_gpu->device->index : GMD_NO_FIGURE);
    gmd_writer_known(writer, "requested_bytes", state->requested_bytes > 0, state->requested_bytes);
    gmd_writer_text(writer, "cause", state->by_limit ? "limit" : "device");
    gmd_writer_known(writer, "limit_bytes", state->limit_bytes != 0, state->limit_bytes);
    gmd_writer_text(writer, "outcome", outcome(proc, oom));
    gmd_writer_figure(writer, "total_bytes", state->total_bytes);
    gmd_writer_figure(writer, "free_bytes", state->free_bytes);
    gmd_writer_figure(writer, "driver_bytes", state->driver_bytes);
    if (oom->has_parts)
        gmd_write_breakdown(writer, &oom->parts, state->driver_bytes);
    else
        gmd_writer_null(writer, "breakdown_bytes");
    gmd_write_time(writer, "holders_time", proc->source, state->holders_ns);
    write_holders(writer, oom, gmd_viewer_may_see(question->viewer, proc));
    write_explanation(writer, proc, oom, &evidence);
    write_stacks(question, proc, oom, &growing);
    gmd_writer_close(writer, '}');
    gmd_site_groups_deinit(&growing);
}

static int gather(struct entries *entries, const Gmd__Selector *selector,
                  struct gmd_proc *const *procs, size_t n_procs)
{
    for (size_t i = 0; i < n_procs; i++) {
        const struct gmd_proc *proc = procs[i];
        if (proc->ooms.n + proc->state.n_ooms_unreported == 0 || !gmd_proc_matches(proc, selector))
            continue;
        if (gmd_array_reserve(&entries->table.items, &entries->table.capacity,
                              entries->table.n + proc->ooms.n, sizeof(struct entry)) < 0)
            return -ENOMEM;

        entries->n_dropped += proc->state.n_ooms_dropped + proc->state.n_ooms_unreported;
        for (size_t j = 0; j < proc->ooms.n; j++)
            if (gmd_process_gpu_matches(selector->gpu, proc->ooms.reports[j]->proc_gpu))
                entries->table.items[entries->table.n++] =
                    (struct entry){proc, proc->ooms.reports[j]};
    }
    return 0;
}

static int oldest_first(const void *left, const void *right)
{
    const struct entry *a = left;
    const struct entry *b = right;
    uint64_t a_ns = gmd_source_unix_ns(a->proc->source, a->oom->state.first_ns);
    uint64_t b_ns = gmd_source_unix_ns(b->proc->source, b->oom->state.first_ns);

    if (a_ns != b_ns)
        return a_ns < b_ns ? -1 : 1;
    if (a->proc != b->proc)
        return a->proc->key < b->proc->key ? -1 : 1;
    return (a->oom->state.site > b->oom->state.site) - (a->oom->state.site < b->oom->state.site);
}

int gmd_answer_ooms(const struct gmd_question *question)
{
    const struct gmd_model *model = question->model;
    struct entries entries = {0};

    int r = gather(&entries, question->selector, model->procs.items, model->procs.n);
    if (r == 0)
        r = gather(&entries, question->selector, model->forgotten, model->n_forgotten);
    if (entries.table.n > 1)
        qsort(entries.table.items, entries.table.n, sizeof(struct entry), oldest_first);

    gmd_writer_open(question->writer, "ooms", '[');
    for (size_t i = 0; r == 0 && i < entries.table.n; i++)
        write_oom(question, entries.table.items[i].proc, entries.table.items[i].oom);
    gmd_writer_close(question->writer, ']');
    gmd_writer_uint(question->writer, "n_dropped", entries.n_dropped);
    free(entries.table.items);
    return r;
}
