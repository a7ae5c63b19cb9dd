#include "injector/kernels/sampling.h"

#include "common/array.h"
#include "common/clock.h"
#include "injector/stacks/memo.h"

/* Timing a launch costs the job about 12 us. The plan stays under the cap, so no row is starved. */
#define PLANNED_PER_SECOND 200.0
#define CAP_PER_TICK 32
#define TICK_NS (100 * GMD_MS)
#define PLAN_PERIOD_NS (500 * GMD_MS)

/* What a row asks for each second. One whose times vary needs many more for the same error. */
#define FIRST_SAMPLES 4U
#define FIRST_RATE 4.0
#define SHORT_NS 10000.0 /* Below this the events' own error outweighs that of sampling. */
#define SHORT_RATE 0.25
#define STEADY_RATE 1.0
#define RATE_PER_VARIANCE 200.0

static _Atomic int n_left = CAP_PER_TICK;

/* From half the period to one and a half, so that no loop of the job's can keep step with it. */
static uint64_t draw_gap(uint64_t period)
{
    return GMD_MAX(period / 2 + gmd_memo_mix(period, gmd_now_ns()) % (period + 1), 1);
}

uint64_t gmd_sampling_take(struct gmd_kernel_row *row)
{
    uint64_t count = row->count;
    uint32_t period = row->period;

    /* Until a row is planned for, its gaps double. */
    row->due_count = count + draw_gap(period ? period : count);
    if (n_left <= 0 || atomic_fetch_sub(&n_left, 1) <= 0)
        return 0;

    uint64_t last_count = atomic_exchange(&row->timed_count, count + 1);
    return count >= last_count ? count + 1 - last_count : 1;
}

void gmd_sampling_add_time(struct gmd_kernel_row *row, uint64_t duration_ns, uint64_t weight)
{
    struct gmd_times *times = &row->times;
    double weighted_ns = (double)weight * (double)duration_ns;
    size_t n_rows;

    gmd_rows_lock(&n_rows);
    times->min_ns = times->n_timed++ ? GMD_MIN(times->min_ns, duration_ns) : duration_ns;
    times->max_ns = GMD_MAX(times->max_ns, duration_ns);
    times->weight += (double)weight;
    times->sum_ns += weighted_ns;
    times->sum_of_squares += weighted_ns * (double)duration_ns;
    gmd_rows_unlock();
}

static double wanted_rate(const struct gmd_times *times)
{
    if (times->n_timed < FIRST_SAMPLES)
        return FIRST_RATE;
    if ((double)times->max_ns < SHORT_NS)
        return SHORT_RATE;

    double relative_variance =
        times->sum_of_squares * times->weight / (times->sum_ns * times->sum_ns) - 1;
    return STEADY_RATE + RATE_PER_VARIANCE * GMD_MIN(GMD_MAX(relative_variance, 0), 1);
}

static void plan_row(struct gmd_kernel_row *row, double n_samples)
{
    uint64_t count = row->count;
    double period = (double)(count - row->planned_count) / n_samples;
    uint32_t whole = (uint32_t)GMD_MIN(GMD_MAX(period, 1), UINT32_MAX);

    row->period = whole;
    row->planned_count = count;
    if (row->due_count > count + 2 * (uint64_t)whole)
        row->due_count = count + draw_gap(whole) / 2;
}

static void share_out(double seconds)
{
    size_t n_rows;
    struct gmd_kernel_row *rows = gmd_rows_lock(&n_rows);
    double total_rate = 0;

    /* No row can use more samples than it has launches. */
    for (const struct gmd_kernel_row *row = rows; row < rows + n_rows; row++) {
        double launch_rate = (double)(row->count - row->planned_count) / seconds;
        total_rate += GMD_MIN(wanted_rate(&row->times), launch_rate);
    }
    double scale = PLANNED_PER_SECOND / GMD_MAX(total_rate, PLANNED_PER_SECOND);
    for (struct gmd_kernel_row *row = rows; row < rows + n_rows; row++) {
        double n_launches = (double)(row->count - row->planned_count);
        if (n_launches > 0)
            plan_row(row, GMD_MIN(wanted_rate(&row->times) * seconds, n_launches) * scale);
    }
    gmd_rows_unlock();
}

void gmd_sampling_plan(uint64_t now_ns)
{
    static uint64_t tick_ns;
    static uint64_t plan_ns;

    if (now_ns - tick_ns >= TICK_NS) {
        n_left = CAP_PER_TICK;
        tick_ns = now_ns;
    }
    if (now_ns - plan_ns >= PLAN_PERIOD_NS) {
        if (plan_ns)
            share_out((double)(now_ns - plan_ns) / (double)GMD_SECOND);
        plan_ns = now_ns;
    }
}
