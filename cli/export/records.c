#include "cli/export/records.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli/export/replay.h"
#include "common/array.h"
#include "model/registry.h"
#include "model/select.h"

#define RECORD_ADVICE "`gpumemctl run -o` or `record` keeps every event"

static void add_process(struct gmd_export *export, const struct gmd_proc *proc)
{
    if (gmd_array_reserve(&export->reels.items, &export->reels.capacity, export->reels.n + 1,
                          sizeof(struct gmd_reel *)) < 0)
        gmd_must(NULL);
    export->reels.items[export->reels.n++] = gmd_spool_reel(&export->spool, proc);
    export->start_unix_ns =
        GMD_MIN(export->start_unix_ns, gmd_source_unix_ns(proc->source, proc->state.start_ns));
}

static int choose_processes(struct gmd_export *export, enum gmd_record_scope scope)
{
    const struct gmd_model *model = export->spool.model;
    const Gmd__Selector *selector = &export->options->selector;

    for (size_t i = 0; scope == GMD_EVERYTHING && i < model->procs.n; i++)
        if (model->procs.items[i]->traced && gmd_proc_matches(model->procs.items[i], selector))
            add_process(export, model->procs.items[i]);
    if (export->reels.n > 0)
        return 0;

    const struct gmd_proc *proc;
    int r = gmd_model_pick(model, selector, &(struct gmd_viewer){.privileged = true}, true, &proc,
                           export->error);
    if (r < 0)
        return r;
    if (!proc->traced)
        return GMD_FAIL(export->error, -ENODATA, "process %u is not traced: %s", proc->pid,
                        proc->untraced_reason ? proc->untraced_reason
                                              : "start it with `gpumemctl run`");
    add_process(export, proc);
    return 0;
}

static void warn(const struct gmd_export *export, enum gmd_record_scope scope)
{
    const char *incomplete = NULL;
    const char *kernels_incomplete = NULL;
    bool is_thinned = false;
    bool lacks_kernels = false;
    bool lacks_spans = false;
    bool is_sampled = false;

    for (size_t i = 0; i < export->reels.n; i++) {
        const struct gmd_reel *reel = export->reels.items[i];
        if (!incomplete && !gmd_proc_timeline_is_complete(reel->proc)) {
            incomplete = gmd_proc_incomplete_reason(reel->proc);
            incomplete = incomplete ? incomplete : "some memory records were lost";
        }
        if (!kernels_incomplete && !reel->proc->source->is_foreign)
            kernels_incomplete = gmd_proc_kernels_incomplete_reason(reel->proc);
        is_thinned |= reel->is_thinned;
        lacks_kernels |= reel->lacks_kernels;
        is_sampled |= reel->proc->state.counts_launches;
        lacks_spans |= reel->lacks_spans;
    }

    const char *when = export->options->files.n_items > 0 ? " from before the recording" : "";
    if (incomplete)
        gmd_say("warning: the figures are incomplete: %s", incomplete);
    if (is_thinned)
        gmd_say("warning: the history%s is thinned: it has each GPU's spikes, but not every "
                "event, and a sum over GPUs is an estimate; " RECORD_ADVICE,
                when);
    if (lacks_spans)
        gmd_say("warning: some of the times that regions were open are not known");
    if (scope == GMD_EVERYTHING && is_sampled)
        gmd_say("warning: sampled kernels are left out, as they are counted and not recorded one "
                "by one; start the job with --kernels on to have each");
    else if (scope == GMD_EVERYTHING && lacks_kernels)
        gmd_say("warning: kernels%s are left out, as the daemon keeps only their "
                "totals; " RECORD_ADVICE,
                when);
    else if (scope == GMD_EVERYTHING && kernels_incomplete)
        gmd_say("warning: kernels may be missing: %s", kernels_incomplete);
}

static int write_records(struct gmd_export *export, gmd_record_format_fn *format)
{
    uint64_t total_bytes = 0;

    for (size_t i = 0; i < export->reels.n; i++)
        for (size_t j = 0; j < export->reels.items[i]->reports.n; j++)
            total_bytes += export->reels.items[i]->reports.items[j].size_bytes;
    gmd_progress_init(&export->progress, "writing", total_bytes);
    /* A pager, or the rows themselves, may be on the same terminal. */
    if (export->file == stdout && lseek(STDOUT_FILENO, 0, SEEK_CUR) < 0)
        export->progress.due_ns = UINT64_MAX;
    int r = format(export);
    gmd_progress_wipe(&export->progress);
    return r;
}

int gmd_export_records(FILE *file, gmd_record_format_fn *format, enum gmd_record_scope scope,
                       const struct gmd_options *options, struct gmd_error *error)
{
    struct gmd_export export = {
        .options = options,
        .has_all_spaces = scope != GMD_ONE_SPACE && !GMD_GIVEN(options, SPACE),
        .start_unix_ns = UINT64_MAX,
        .file = file,
        .error = error,
    };

    int r = gmd_spool_init(&export.spool, options, scope == GMD_EVERYTHING, error);
    if (r == 0)
        r = choose_processes(&export, scope);
    if (r == 0) {
        warn(&export, scope);
        r = write_records(&export, format);
    }
    gmd_spool_deinit(&export.spool);
    free(export.reels.items);
    return r;
}
