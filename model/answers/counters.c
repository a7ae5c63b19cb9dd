#include "model/answers/counters.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "common/common.h"
#include "common/units.h"
#include "model/answers/answers.h"
#include "model/answers/select.h"
#include "model/state/completeness.h"

#define LISTING_MAX_BYTES (16 * GMD_MIB)
/* About the most that the JSON of each takes, beside its names. */
#define LAUNCH_JSON_BYTES 256U
#define VALUE_JSON_BYTES 28U

/* The injector's counts only rise, but nothing holds it to that. */
#define RISE(view, field)                                                                          \
    (GMD_MAX((view)->proc->counters->status.field, (view)->since.field) - (view)->since.field)

struct gmd_counter_mark gmd_counters_mark(const struct gmd_proc *proc)
{
    const struct gmd_counters *counters = proc->counters;

    if (!counters)
        return (struct gmd_counter_mark){0};
    return (struct gmd_counter_mark){counters->n_summed, gmd_counters_n_lost(counters),
                                     counters->status.n_skipped_collectives,
                                     counters->status.n_skipped_graphs, counters->status.n_failed};
}

static bool is_selected(const struct gmd_counter_view *view, uint32_t work)
{
    const struct gmd_proc *proc = view->proc;
    return gmd_process_gpu_matches(view->gpu,
                                   gmd_proc_gpu(proc, proc->defined.works.items[work - 1].gpu));
}

/* Subtracting would not do: a maximum cannot be taken out again. */
static int sum_launches(struct gmd_counter_view *view)
{
    const struct gmd_counters *counters = view->proc->counters;

    for (size_t i = view->first_launch; i < counters->launches.n; i++) {
        const struct gmd_counted_launch *launch = gmd_counters_launch(counters, i);
        struct gmd_counter_totals **totals = &view->totals[launch->work];
        if (!*totals)
            *totals = calloc(1, sizeof(**totals) + gmd_counters_values_bytes(counters));
        if (!*totals)
            return -ENOMEM;
        gmd_counters_add(counters, (*totals)->values, launch->values);
        (*totals)->n_measured++;
    }
    return 0;
}

int gmd_counter_view_init(struct gmd_counter_view *view, const struct gmd_proc *proc,
                          const char *gpu, struct gmd_counter_mark since)
{
    const struct gmd_counters *counters = proc->counters;

    *view = (struct gmd_counter_view){.proc = proc, .gpu = gpu, .since = since};
    if (!counters)
        return 0;
    view->totals = calloc(proc->defined.works.n + 1, sizeof(struct gmd_counter_totals *));
    view->next = calloc(proc->defined.works.n + 1, sizeof(*view->next));
    if (!view->totals || !view->next)
        return -ENOMEM;

    uint64_t n_summed = counters->n_summed - since.n_summed;
    size_t n_listed = GMD_MIN(n_summed, counters->launches.n);
    view->first_launch = counters->launches.n - n_listed;
    view->n_unlisted = n_summed - n_listed;
    if (since.n_summed > 0 && sum_launches(view) < 0)
        return -ENOMEM;

    for (uint32_t work = 1; work <= counters->totals.n; work++) {
        if (since.n_summed == 0)
            view->totals[work] = counters->totals.items[work - 1];
        if (view->totals[work] && is_selected(view, work))
            view->n_measured = gmd_add_saturating(view->n_measured, view->totals[work]->n_measured);
    }
    return 0;
}

void gmd_counter_view_deinit(struct gmd_counter_view *view)
{
    for (size_t i = 1; view->totals && view->since.n_summed > 0 && i <= view->proc->defined.works.n;
         i++)
        free(view->totals[i]);
    free(view->totals);
    free(view->next);
}

static void write_values(struct gmd_writer *writer, const struct gmd_counters *counters,
                         const struct gmd_metric_value *values)
{
    gmd_writer_open(writer, "metrics", '{');
    for (size_t i = 0; values && i < counters->metrics.n; i++) {
        const struct gmd_proc_metric *metric = &counters->metrics.items[i];
        gmd_writer_real(writer, metric->name, gmd_metric_value_get(values[i], metric->rollup));
    }
    gmd_writer_close(writer, '}');
}

void gmd_write_metrics(struct gmd_writer *writer, const struct gmd_counter_view *view,
                       uint32_t first_work)
{
    const struct gmd_counters *counters = view->proc->counters;
    if (!first_work) {
        write_values(writer, counters, NULL);
        return;
    }

    struct gmd_metric_value sums[GMD_METRICS_MAX] = {0};
    for (uint32_t work = first_work; work; work = view->next[work])
        gmd_counters_add(counters, sums, view->totals[work]->values);
    write_values(writer, counters, sums);

    gmd_writer_open(writer, "metric_weights", '{');
    for (size_t i = 0; i < counters->metrics.n; i++)
        if (counters->metrics.items[i].rollup == GMD_ROLLUP_RATIO)
            gmd_writer_real(writer, counters->metrics.items[i].name, sums[i].weight);
    gmd_writer_close(writer, '}');
}

static void write_launch(struct gmd_writer *writer, const struct gmd_proc *proc,
                         const struct gmd_counted_launch *launch)
{
    const struct gmd_proc_work *work = &proc->defined.works.items[launch->work - 1];
    const struct gmd_process_gpu *proc_gpu = gmd_proc_gpu(proc, work->gpu);

    gmd_writer_open(writer, NULL, '{');
    gmd_writer_text(writer, "name", gmd_work_name(proc, work));
    gmd_writer_text(writer, "mangled_name", gmd_work_name(proc, work));
    gmd_writer_uint(writer, "launch", launch->launch);
    gmd_write_time(writer, "time", proc->source, launch->time_ns);
    gmd_writer_text(writer, "gpu", proc_gpu && *proc_gpu->uuid ? proc_gpu->uuid : NULL);
    gmd_write_shape(writer, "grid", launch->grid[0], launch->grid[1], launch->grid[2]);
    gmd_write_shape(writer, "block", launch->block[0], launch->block[1], launch->block[2]);
    write_values(writer, proc->counters, launch->values);
    gmd_writer_close(writer, '}');
}

/* A launch repeats its kernel's name, so that its JSON can be a hundred times its own size. */
static size_t first_that_fits(const struct gmd_writer *writer, const struct gmd_counter_view *view)
{
    const struct gmd_proc *proc = view->proc;
    const struct gmd_counters *counters = proc->counters;
    if (!counters || writer->out->size_bytes > writer->max_bytes)
        return SIZE_MAX;

    size_t room_bytes =
        GMD_MIN((writer->max_bytes - writer->out->size_bytes) / 2, LISTING_MAX_BYTES);
    size_t fixed_bytes = LAUNCH_JSON_BYTES;
    for (size_t i = 0; i < counters->metrics.n; i++)
        fixed_bytes += strlen(counters->metrics.items[i].name) + VALUE_JSON_BYTES;

    size_t first = counters->launches.n;
    for (; first > view->first_launch; first--) {
        uint32_t work = gmd_counters_launch(counters, first - 1)->work;
        if (!is_selected(view, work))
            continue;
        size_t bytes =
            fixed_bytes + 2 * strlen(gmd_work_name(proc, &proc->defined.works.items[work - 1]));
        if (bytes > room_bytes)
            break;
        room_bytes -= bytes;
    }
    return first;
}

static void write_launches(struct gmd_writer *writer, const struct gmd_counter_view *view)
{
    const struct gmd_counters *counters = view->proc->counters;
    uint64_t n_listed = 0;

    gmd_writer_open(writer, "launches", '[');
    for (size_t i = first_that_fits(writer, view); counters && i < counters->launches.n; i++) {
        const struct gmd_counted_launch *launch = gmd_counters_launch(counters, i);
        if (!is_selected(view, launch->work))
            continue;
        write_launch(writer, view->proc, launch);
        n_listed++;
    }
    gmd_writer_close(writer, ']');
    gmd_writer_uint(writer, "n_launches_omitted", view->n_measured - n_listed);
}

static const char *incomplete_reason(const struct gmd_counter_view *view)
{
    const struct gmd_counters *counters = view->proc->counters;

    if (*counters->problem)
        return counters->problem;
    if (gmd_counters_n_lost(counters) > view->since.n_lost)
        return "the values of some launches never reached the daemon, or found no room there";
    if (view->since.n_summed > 0 && view->n_unlisted > 0)
        return "the window had more launches than the daemon keeps; try a shorter one";
    if (RISE(view, n_failed) > 0)
        return "some launches gave no values";
    return gmd_proc_kernel_silence_reason(view->proc);
}

static void write_overview(struct gmd_writer *writer, const struct gmd_counter_view *view)
{
    const struct gmd_counters *counters = view->proc->counters;
    const char *reason = incomplete_reason(view);

    gmd_writer_open(writer, "counters", '{');
    gmd_writer_bool(writer, "complete", !reason);
    gmd_writer_text(writer, "incomplete_reason", reason);
    gmd_writer_known(writer, "passes", counters->status.n_passes > 0, counters->status.n_passes);
    gmd_writer_uint(writer, "n_measured", view->n_measured);
    gmd_writer_uint(writer, "n_skipped_collectives", RISE(view, n_skipped_collectives));
    gmd_writer_uint(writer, "n_skipped_graphs", RISE(view, n_skipped_graphs));
    gmd_writer_uint(writer, "n_failed", RISE(view, n_failed));
    gmd_writer_open(writer, "metrics", '[');
    for (size_t i = 0; i < counters->metrics.n; i++) {
        gmd_writer_open(writer, NULL, '{');
        gmd_writer_text(writer, "name", counters->metrics.items[i].name);
        gmd_writer_text(writer, "unit", counters->metrics.items[i].unit);
        gmd_writer_text(writer, "rollup", gmd_rollup_name(counters->metrics.items[i].rollup));
        gmd_writer_close(writer, '}');
    }
    gmd_writer_close(writer, ']');
    gmd_writer_close(writer, '}');
}

void gmd_write_counters(struct gmd_writer *writer, const struct gmd_counter_view *view,
                        bool per_launch)
{
    if (view->proc->counters)
        write_overview(writer, view);
    else
        gmd_writer_null(writer, "counters");
    if (per_launch)
        write_launches(writer, view);
}
