#include "model/answers/tensor_growth.h"

#include <errno.h>
#include <stdlib.h>

#include "common/common.h"
#include "model/allocators/allocators.h"
#include "model/answers/growth.h"
#include "model/answers/select.h"

/* With fewer, a step's temporaries can look like growth by chance. */
#define MIN_SAMPLES 8U
/* So many from one stack make samples too costly to wait for, and are seldom temporaries. */
#define MANY_TENSORS 4096U
#define MIN_SAMPLES_AT_MANY 5U
/* A program that is ending frees what it leaked, and its last samples may show that. */
#define ENDING_SAMPLES 2U
/* Growth is over once it has paused for as long as it lasted, or this long if that is more. */
#define MIN_PAUSE_NS (10 * GMD_SECOND)

struct series {
    struct gmd_growth growth;
    struct gmd_amount amount;
    uint64_t high_bytes, high_ns; /* Its newest record high. */
    uint64_t reached_ns; /* When it probably got there, which may be long before that sample. */
    uint64_t start_bytes, start_ns; /* At the first sample that found any. */
    uint64_t half_bytes;            /* At the middle sample. */
    uint32_t site;
    bool is_found;
};

struct search {
    const struct gmd_change_log *log;
    size_t *ends; /* Of each sample, in changes. */
    size_t n_samples;
    struct series *all_series;
    size_t n_series;
    uint32_t *series_of_site; /* By site id - 1. */
    size_t n_applied;
};

static struct series *series_at(const struct search *search, size_t change)
{
    return &search->all_series[search->series_of_site[search->log->changes[change].site - 1]];
}

static uint64_t time_of(const struct search *search, size_t sample)
{
    return search->log->changes[search->ends[sample] - 1].time_ns;
}

static void apply_until(struct search *search, size_t end)
{
    for (; search->n_applied < end; search->n_applied++) {
        const struct gmd_change *change = &search->log->changes[search->n_applied];
        struct gmd_amount *amount = &series_at(search, search->n_applied)->amount;
        amount->bytes += change->bytes;
        amount->count = (uint32_t)(amount->count + change->count);
    }
}

/* Samples of many tensors are far apart. The rise since the last one is given the pace so far. */
static uint64_t guess_reached_ns(const struct series *series, uint64_t before_ns, uint64_t time_ns)
{
    if (series->high_bytes <= series->start_bytes)
        return time_ns;

    __uint128_t took_ns = (__uint128_t)(series->amount.bytes - series->high_bytes) *
                          gmd_elapsed_ns(series->start_ns, series->high_ns) /
                          (series->high_bytes - series->start_bytes);
    return before_ns + (uint64_t)GMD_MIN(took_ns, gmd_elapsed_ns(before_ns, time_ns));
}

static void note(const struct search *search, struct series *series, size_t window,
                 bool opens_window, size_t sample)
{
    uint64_t time_ns = time_of(search, sample);
    uint64_t bytes = series->amount.bytes;
    uint64_t *floor_bytes = &series->growth.floor_bytes[window];
    uint64_t *ceiling_bytes = &series->growth.ceiling_bytes[window];

    *floor_bytes = opens_window ? bytes : GMD_MIN(*floor_bytes, bytes);
    *ceiling_bytes = opens_window ? bytes : GMD_MAX(*ceiling_bytes, bytes);
    if (bytes > 0 && series->start_ns == 0) {
        series->start_bytes = bytes;
        series->start_ns = time_ns;
    }
    if (bytes > series->high_bytes) {
        series->reached_ns =
            guess_reached_ns(series, time_of(search, sample ? sample - 1 : 0), time_ns);
        series->high_bytes = bytes;
        series->high_ns = time_ns;
    }
}

/* With fewer samples than windows, a sample serves several. */
static void measure(struct search *search, size_t n_samples)
{
    search->n_applied = 0;
    for (struct series *each = search->all_series; each < search->all_series + search->n_series;
         each++)
        *each = (struct series){.site = each->site, .is_found = each->is_found};

    for (size_t window = 0; window < GMD_GROWTH_WINDOWS; window++) {
        size_t sample = window * n_samples / GMD_GROWTH_WINDOWS;
        apply_until(search, search->ends[sample]);
        for (size_t i = 0; i < search->n_series; i++) {
            note(search, &search->all_series[i], window, true, sample);
            if (window == GMD_GROWTH_WINDOWS / 2)
                search->all_series[i].half_bytes = search->all_series[i].amount.bytes;
        }
        while (++sample < (window + 1) * n_samples / GMD_GROWTH_WINDOWS) {
            apply_until(search, search->ends[sample]);
            for (size_t i = search->ends[sample - 1]; i < search->ends[sample]; i++)
                note(search, series_at(search, i), window, false, sample);
        }
    }
}

static uint64_t rate_of(const struct search *search, const struct series *series, size_t n_samples,
                        const struct gmd_allocator_state *allocator)
{
    if (n_samples < (series->amount.count < MANY_TENSORS ? MIN_SAMPLES : MIN_SAMPLES_AT_MANY))
        return 0;

    /* Snapshots can stop. What had paused before the last one is taken to be pausing still. */
    bool was_rising = series->high_ns >= time_of(search, search->n_samples - 1);
    uint64_t seen_ns = was_rising ? allocator->lines_ns : allocator->time_ns;
    uint64_t pause_ns = GMD_MAX(gmd_elapsed_ns(series->start_ns, series->reached_ns), MIN_PAUSE_NS);
    if (gmd_elapsed_ns(series->reached_ns, seen_ns) > pause_ns ||
        series->amount.bytes <= series->half_bytes ||
        gmd_growth_rate(&series->growth, series->amount.bytes, 1) == 0)
        return 0;

    uint64_t span_ns = GMD_MAX(time_of(search, n_samples - 1) - time_of(search, n_samples / 2), 1);
    __uint128_t rate = (__uint128_t)(series->amount.bytes - series->half_bytes) * GMD_SECOND;
    return (uint64_t)GMD_MIN(GMD_MAX(rate / span_ns, 1), INT64_MAX);
}

static int judge(struct search *search, size_t n_samples, struct gmd_site_groups *groups)
{
    const struct gmd_proc *proc = groups->proc;
    enum gmd_allocator_id id = gmd_space_allocator(proc, GMD__SPACE__SPACE_TENSOR);
    int n_found = 0;

    measure(search, n_samples);
    for (size_t i = 0; i < search->n_series; i++) {
        struct series *series = &search->all_series[i];
        uint64_t rate = rate_of(search, series, n_samples, &proc->allocators[id]);
        if (series->is_found || rate == 0)
            continue;

        int index = gmd_site_groups_add(groups, series->site, series->amount);
        if (index < 0)
            return index;
        struct gmd_site_group *group = &groups->groups.items[index];
        group->bytes_per_second = gmd_add_saturating(group->bytes_per_second, rate);
        series->is_found = true;
        n_found++;
    }
    return n_found;
}

static void lay_out(struct search *search, const struct gmd_question *question,
                    const struct gmd_space_account *space)
{
    const struct gmd_proc *proc = question->proc;
    const struct gmd_change_log *log = search->log;
    uint64_t from_ns = gmd_add_saturating(proc->state.start_ns, question->query->since_elapsed_ns);

    for (size_t i = 0; i < log->n_changes; i++)
        if (!(log->changes[i].flags & GMD_CHANGE_CONTINUES) && log->changes[i].time_ns >= from_ns)
            search->ends[search->n_samples++] = i + 1;
    for (size_t i = 0; i < proc->defined.sites.n; i++) {
        if (proc->defined.sites.items[i].space != space)
            continue;
        search->series_of_site[i] = (uint32_t)search->n_series;
        search->all_series[search->n_series++].site = (uint32_t)i + 1;
    }
}

static int search_space(const struct gmd_question *question, const struct gmd_space_account *space,
                        struct gmd_site_groups *groups)
{
    struct search search = {
        .log = &space->log,
        .ends = calloc(space->log.n_changes + 1, sizeof(*search.ends)),
        .all_series = calloc(space->n_sites + 1, sizeof(*search.all_series)),
        .series_of_site =
            calloc(question->proc->defined.sites.n + 1, sizeof(*search.series_of_site)),
    };
    size_t most_left_out = gmd_proc_has_ended(question->proc) ? ENDING_SAMPLES : 0;
    int n_found = search.ends && search.all_series && search.series_of_site ? 0 : -ENOMEM;

    if (n_found == 0)
        lay_out(&search, question, space);
    for (size_t i = 0; n_found >= 0 && i <= most_left_out; i++) {
        if (search.n_samples < MIN_SAMPLES_AT_MANY + i)
            break;
        int r = judge(&search, search.n_samples - i, groups);
        n_found = r < 0 ? r : n_found + r;
    }
    free(search.ends);
    free(search.all_series);
    free(search.series_of_site);
    return n_found;
}

int gmd_tensors_find_growing(const struct gmd_question *question, struct gmd_site_groups *groups)
{
    const struct gmd_proc *proc = question->proc;
    int n_found = 0;

    for (size_t i = 0; n_found >= 0 && i < proc->defined.gpus.n; i++) {
        const struct gmd_process_gpu *proc_gpu = proc->defined.gpus.items[i];
        const struct gmd_space_account *space = &proc_gpu->spaces[GMD__SPACE__SPACE_TENSOR];
        if (space->log.n_changes == 0 ||
            !gmd_process_gpu_matches(question->selector->gpu, proc_gpu))
            continue;
        int r = search_space(question, space, groups);
        n_found = r < 0 ? r : n_found + r;
    }
    return n_found;
}
