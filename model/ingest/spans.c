/* When regions were open. A process keeps its newest spans, and counts the rest. */
#include <string.h>

#include "common/common.h"
#include "model/ingest/emit.h"
#include "model/ingest/ingest.h"
#include "model/state/quota.h"

/* Spans may take this share of the room that the change log may. */
#define LOG_SHARE 8U

void gmd_keep_newest_spans(struct gmd_proc *proc, size_t n_kept)
{
    size_t n_dropped = proc->spans.kept.n - GMD_MIN(n_kept, proc->spans.kept.n);

    if (n_dropped == 0)
        return;
    proc->spans.kept.n -= n_dropped;
    memmove(proc->spans.kept.items, proc->spans.kept.items + n_dropped,
            proc->spans.kept.n * sizeof(*proc->spans.kept.items));
    proc->spans.n_dropped = gmd_add_saturating(proc->spans.n_dropped, n_dropped);
}

static void keep(struct gmd_proc *proc, struct gmd_span_record span)
{
    /* Having no room for a span is no reason to refuse a process. */
    if (proc->spans.kept.n >= proc->model->options.history_points / LOG_SHARE ||
        GMD_TABLE_GROW(proc, proc->spans.kept) < 0)
        gmd_keep_newest_spans(proc, proc->spans.kept.n / 2);

    if (proc->spans.kept.n < proc->spans.kept.capacity)
        proc->spans.kept.items[proc->spans.kept.n++] = span;
    else
        proc->spans.n_dropped = gmd_add_saturating(proc->spans.n_dropped, 1);
}

int gmd_apply_spans(struct gmd_proc *proc, const Gmd__SpanBatch *batch, struct gmd_error *error)
{
    size_t n = batch->n_region;

    if (batch->n_thread != n || batch->n_start_ns != n || batch->n_duration_ns != n)
        return GMD_BAD_EVENT(error, "the columns of a batch of spans differ in length");
    for (size_t i = 0; i < n; i++) {
        if (!gmd_id_is_defined(batch->region[i], proc->defined.regions.n))
            return GMD_BAD_EVENT(error, "a span names region %u, which is not defined",
                                 batch->region[i]);
        if (gmd_add_saturating(batch->start_ns[i], batch->duration_ns[i]) > INT64_MAX)
            return GMD_BAD_EVENT(error, "the time of a span overflows");

        /* A region may have been opened before tracing began. */
        uint64_t start_ns = GMD_MAX(batch->start_ns[i], proc->state.start_ns);
        uint64_t end_ns = batch->start_ns[i] + batch->duration_ns[i];
        struct gmd_span_record span = {.start_ns = start_ns,
                                       .duration_ns = gmd_elapsed_ns(start_ns, end_ns),
                                       .region = batch->region[i],
                                       .thread = batch->thread[i]};
        keep(proc, span);
        GMD_EMIT_RECORD(proc, .type = GMD_RECORD_SPAN, .span = span);
    }
    if (batch->n_dropped)
        GMD_EMIT_RECORD(proc, .type = GMD_RECORD_OMISSION, .omission = GMD_OMITS_SPANS);
    proc->spans.n_dropped = gmd_add_saturating(proc->spans.n_dropped, batch->n_dropped);
    return 0;
}
