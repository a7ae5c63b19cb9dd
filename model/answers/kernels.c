#include "model/answers/kernels.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "common/common.h"
#include "model/answers/answers.h"
#include "model/answers/group_fields.h"
#include "model/answers/select.h"
#include "model/state/completeness.h"
#include "proto/grouping.h"

struct row {
    const char *name;
    struct gmd_proc_place place;
    uint64_t place_ns; /* Of all the rows in that place. */
    bool is_kernel;
    bool is_graph;
    bool is_estimated;
    bool min_unknown;
    bool max_unknown;
    int64_t graph_kernels;
    uint64_t n_sampled; /* The timed launches behind an estimate. */
    uint64_t n_measured;
    uint32_t measured_work; /* The first of a chain in the view of the counters, or 0. */
    Gmd__WorkTotals totals;
};

/* An extreme belongs to the time since the mark only if it has moved. */
static void subtract(struct row *row, const Gmd__WorkTotals *before)
{
    Gmd__WorkTotals *totals = &row->totals;

    totals->count -= before->count;
    totals->n_bad_times -= before->n_bad_times;
    totals->total_ns -= before->total_ns;
    totals->bytes -= before->bytes;
    if (totals->count - totals->n_bad_times <= 1) {
        totals->min_ns = totals->max_ns = totals->total_ns;
        return;
    }
    row->min_unknown = totals->min_ns == before->min_ns;
    row->max_unknown = totals->max_ns == before->max_ns;
}

/*
 * An estimate may fall, so none is taken from another: the launches since the mark are given the
 * mean of them all.
 */
static void take_launches(struct row *row, const struct gmd_launch_totals *launches,
                          uint64_t n_before)
{
    uint64_t count = launches->count > n_before ? launches->count - n_before : 0;

    row->is_estimated = true;
    row->n_sampled = launches->n_timed;
    row->min_unknown = row->max_unknown = n_before > 0;
    row->totals = (Gmd__WorkTotals){
        .count = count,
        .n_bad_times = launches->n_timed ? 0 : count,
        .total_ns =
            count ? (uint64_t)((__uint128_t)launches->estimated_ns * count / launches->count) : 0,
        .min_ns = launches->min_ns,
        .max_ns = launches->max_ns,
        .grid_x = launches->grid[0],
        .grid_y = launches->grid[1],
        .grid_z = launches->grid[2],
        .block_x = launches->block[0],
        .block_y = launches->block[1],
        .block_z = launches->block[2],
    };
}

static struct row work_row(const struct gmd_proc *proc, size_t index,
                           const struct gmd_kernel_request *request)
{
    const struct gmd_proc_work *work = &proc->defined.works.items[index];
    const struct gmd_record_window *since = request->since;
    const struct gmd_work_mark *mark =
        since && index < since->n_works ? &since->works[index] : NULL;
    struct row row = {.name = gmd_work_name(proc, work),
                      .is_kernel = work->type == GMD__WORK_TYPE__WORK_TYPE_KERNEL,
                      .is_graph = work->is_graph,
                      .graph_kernels = work->graph_kernels,
                      .totals = work->totals};

    if (request->is_sampled)
        take_launches(&row, &work->launches, mark ? mark->n_launches : 0);
    else if (mark)
        subtract(&row, &mark->totals);
    return row;
}

static void merge(struct row *row, const struct row *other)
{
    const Gmd__WorkTotals a = row->totals;
    const Gmd__WorkTotals *b = &other->totals;

    if (b->start_ns >= a.start_ns)
        row->totals = *b;
    row->totals.count = gmd_add_saturating(a.count, b->count);
    row->totals.n_bad_times = gmd_add_saturating(a.n_bad_times, b->n_bad_times);
    row->totals.total_ns = gmd_add_saturating(a.total_ns, b->total_ns);
    row->totals.bytes = gmd_add_saturating(a.bytes, b->bytes);
    row->totals.max_ns = GMD_MAX(a.max_ns, b->max_ns);
    row->totals.min_ns =
        a.min_ns && b->min_ns ? GMD_MIN(a.min_ns, b->min_ns) : a.min_ns + b->min_ns;
    row->n_sampled = gmd_add_saturating(row->n_sampled, other->n_sampled);
    row->min_unknown |= other->min_unknown;
    row->max_unknown |= other->max_unknown;
}

static int by_place(const struct row *a, const struct row *b)
{
    if (a->place.region != b->place.region)
        return a->place.region < b->place.region ? -1 : 1;
    return (a->place.label > b->place.label) - (a->place.label < b->place.label);
}

static int by_name(const void *left, const void *right)
{
    const struct row *a = left;
    const struct row *b = right;

    if (by_place(a, b) != 0)
        return by_place(a, b);
    if (a->is_kernel != b->is_kernel)
        return a->is_kernel - b->is_kernel;

    int order = strcmp(a->name, b->name);
    if (order == 0)
        order = a->is_graph - b->is_graph;
    return order ? order
                 : (a->graph_kernels > b->graph_kernels) - (a->graph_kernels < b->graph_kernels);
}

static int longest_first(const void *left, const void *right)
{
    const struct row *a = left;
    const struct row *b = right;

    if (a->place_ns != b->place_ns)
        return a->place_ns > b->place_ns ? -1 : 1;
    if (by_place(a, b) == 0 && a->totals.total_ns != b->totals.total_ns)
        return a->totals.total_ns > b->totals.total_ns ? -1 : 1;
    /* While counters are read, no launch has a time; nor has one of a kernel never timed. */
    if (by_place(a, b) == 0 && a->totals.total_ns == 0 && a->totals.count != b->totals.count)
        return a->totals.count > b->totals.count ? -1 : 1;
    return by_name(a, b);
}

/* Sums the rows from first on that are in one place, and returns where they end. */
static size_t sum_place(struct row *out, const struct row *rows, size_t first, size_t n_rows)
{
    size_t end = first + 1;

    *out = rows[first];
    for (; end < n_rows && by_place(out, &rows[end]) == 0; end++)
        merge(out, &rows[end]);
    return end;
}

static void add_counters(struct row *row, const struct row *single,
                         const struct gmd_counter_view *view)
{
    if (!single->measured_work)
        return;
    view->next[single->measured_work] = row->measured_work;
    row->measured_work = single->measured_work;
    row->n_measured = gmd_add_saturating(row->n_measured, single->n_measured);
}

/* A launch that was measured ran, even if no record of it has come. */
static void count_measured(struct row *row)
{
    if (row->n_measured <= row->totals.count)
        return;
    row->totals.n_bad_times += row->n_measured - row->totals.count;
    row->totals.count = row->n_measured;
}

/* One row for each name and place, over all GPUs. A split leaves copies out. Returns how many. */
static size_t fill_rows(struct row *rows, const struct gmd_counter_view *view,
                        const struct gmd_kernel_request *request, Gmd__Grouping by)
{
    const struct gmd_proc *proc = view->proc;
    size_t n = 0;

    for (size_t i = 0; i < proc->defined.works.n; i++) {
        const struct gmd_proc_work *work = &proc->defined.works.items[i];
        rows[n] = work_row(proc, i, request);
        rows[n].place = gmd_place_reduce(proc, (struct gmd_proc_place){work->region, work->label},
                                         by, request->depth);
        if (!rows[n].is_kernel && gmd_grouping_is_by_place(by))
            continue;
        if (view->totals && view->totals[i + 1]) {
            rows[n].measured_work = (uint32_t)i + 1;
            rows[n].n_measured = view->totals[i + 1]->n_measured;
            view->next[i + 1] = 0;
        }
        n += (rows[n].totals.count > 0 || rows[n].n_measured > 0) &&
             gmd_process_gpu_matches(view->gpu, gmd_proc_gpu(proc, work->gpu));
    }
    qsort(rows, n, sizeof(*rows), by_name);

    size_t n_merged = 0;
    for (size_t i = 0; i < n; i++) {
        if (n_merged > 0 && by_name(&rows[n_merged - 1], &rows[i]) == 0) {
            merge(&rows[n_merged - 1], &rows[i]);
            add_counters(&rows[n_merged - 1], &rows[i], view);
        } else {
            rows[n_merged++] = rows[i];
        }
    }
    for (size_t i = 0; i < n_merged; i++)
        count_measured(&rows[i]);
    for (size_t i = 0; i < n_merged;) {
        struct row sum;
        for (size_t end = sum_place(&sum, rows, i, n_merged); i < end; i++)
            rows[i].place_ns = sum.totals.total_ns;
    }
    qsort(rows, n_merged, sizeof(*rows), longest_first);
    return n_merged;
}

static void write_sums(struct gmd_writer *writer, const struct row *row)
{
    const Gmd__WorkTotals *totals = &row->totals;
    uint64_t n_timed = row->is_estimated ? row->n_sampled : totals->count - totals->n_bad_times;

    gmd_writer_uint(writer, "count", totals->count);
    gmd_writer_known(writer, "total_ns", !row->is_estimated || n_timed > 0, totals->total_ns);
    gmd_writer_uint(writer, "n_bad_times", totals->n_bad_times);
    if (!row->is_kernel)
        return;
    gmd_writer_bool(writer, "estimated", row->is_estimated);
    gmd_writer_uint(writer, "n_timed", n_timed);
}

static void write_shapes(struct gmd_writer *writer, const struct row *row)
{
    const Gmd__WorkTotals *totals = &row->totals;

    if (row->is_graph) {
        gmd_writer_null(writer, "grid");
        gmd_writer_null(writer, "block");
        return;
    }
    gmd_write_shape(writer, "grid", totals->grid_x, totals->grid_y, totals->grid_z);
    gmd_write_shape(writer, "block", totals->block_x, totals->block_y, totals->block_z);
}

static void write_row(struct gmd_writer *writer, const struct gmd_counter_view *view,
                      const struct row *row)
{
    const Gmd__WorkTotals *totals = &row->totals;

    gmd_writer_open(writer, NULL, '{');
    gmd_writer_text(writer, "name", row->name);
    write_sums(writer, row);
    if (row->is_kernel) {
        gmd_writer_text(writer, "mangled_name", row->name);
        gmd_writer_known(writer, "min_ns", totals->min_ns && !row->min_unknown, totals->min_ns);
        gmd_writer_known(writer, "max_ns", totals->max_ns && !row->max_unknown, totals->max_ns);
        write_shapes(writer, row);
        gmd_write_graph(writer, row->is_graph, row->graph_kernels);
        gmd_writer_uint(writer, "n_measured", row->n_measured);
        gmd_write_metrics(writer, view, row->measured_work);
    } else {
        gmd_writer_uint(writer, "bytes", totals->bytes);
    }
    gmd_writer_close(writer, '}');
}

static void write_groups(struct gmd_writer *writer, const struct gmd_counter_view *view,
                         const struct row *rows, size_t n_rows, Gmd__Grouping by)
{
    gmd_writer_text(writer, "by", gmd_grouping_name(by));
    gmd_writer_open(writer, "groups", '[');
    for (size_t i = 0; i < n_rows;) {
        struct row sum;
        size_t end = sum_place(&sum, rows, i, n_rows);

        gmd_writer_open(writer, NULL, '{');
        gmd_write_place(writer, view->proc, sum.place, by);
        write_sums(writer, &sum);
        gmd_writer_open(writer, "kernels", '[');
        for (; i < end; i++)
            write_row(writer, view, &rows[i]);
        gmd_writer_close(writer, ']');
        gmd_writer_close(writer, '}');
    }
    gmd_writer_close(writer, ']');
}

static void write_list(struct gmd_writer *writer, const struct gmd_counter_view *view,
                       const struct row *rows, size_t n_rows, bool of_kernels)
{
    gmd_writer_open(writer, of_kernels ? "kernels" : "copies", '[');
    for (size_t i = 0; i < n_rows; i++)
        if (rows[i].is_kernel == of_kernels)
            write_row(writer, view, &rows[i]);
    gmd_writer_close(writer, ']');
}

int gmd_write_kernels(struct gmd_writer *writer, const struct gmd_proc *proc,
                      const struct gmd_kernel_request *request)
{
    struct gmd_counter_view view;
    int r = gmd_counter_view_init(&view, proc, request->gpu, request->counters);
    struct row *rows = r == 0 ? calloc(proc->defined.works.n + 1, sizeof(*rows)) : NULL;
    if (!rows) {
        gmd_counter_view_deinit(&view);
        return -ENOMEM;
    }

    size_t n_rows = fill_rows(rows, &view, request, GMD__GROUPING__GROUPING_STACK);
    gmd_write_kernel_state(writer, proc);
    gmd_writer_bool(writer, "active", !gmd_proc_has_ended(proc) && !gmd_proc_is_suspended(proc));
    gmd_writer_bool(writer, "estimated", request->is_sampled);
    write_list(writer, &view, rows, n_rows, true);
    if (request->is_sampled)
        gmd_writer_null(writer, "copies");
    else
        write_list(writer, &view, rows, n_rows, false);
    if (gmd_grouping_is_by_place(request->by))
        write_groups(writer, &view, rows, fill_rows(rows, &view, request, request->by),
                     request->by);
    gmd_write_counters(writer, &view, request->per_launch);
    gmd_counter_view_deinit(&view);
    free(rows);
    return 0;
}

int gmd_answer_kernels(const struct gmd_question *question)
{
    const struct gmd_proc *proc = question->proc;
    struct gmd_kernel_request request = {.gpu = question->selector->gpu,
                                         .by = question->query->by,
                                         .depth = question->query->depth,
                                         .per_launch = question->query->per_launch,
                                         .is_sampled = proc->state.counts_launches};

    gmd_write_heading(question->writer, proc, gmd_proc_kernels_incomplete_reason(proc));
    return gmd_write_kernels(question->writer, proc, &request);
}
