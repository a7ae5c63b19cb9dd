#include "injector/kernels/sampling.h"

#include "common/array.h"
#include "common/clock.h"
#include "injector/stacks/memo.h"

/* Timing a launch costs the job's thread about 12 us, and the GPU about 3. */
#define INTERVAL_NS (5 * GMD_MS)
#define BURST 12U
#define PLAN_PERIOD_NS (500 * GMD_MS)

/* The plan stays under the budget, and shrinks if rows are turned away all the same. */
#define MOST_PLANNED 150.0 /* Each second. */
#define LEAST_PLANNED 5.0
#define REFUSALS_BORNE 0.1

/* What a row asks for each second. One whose times vary needs many more for the same error. */
#define FIRST_SAMPLES 3U
#define FIRST_RATE 2.0
#define SHORT_NS 10000U /* Below this the events' own error outweighs that of sampling. */
#define SHORT_RATE 0.05
#define STEADY_RATE 0.5
#define RATE_PER_VARIANCE 200.0

static _Atomic uint64_t spent_until_ns;
static _Atomic unsigned n_asked;
static _Atomic unsigned n_refused;

/* From half the period to one and a half, so that no loop of the job's can keep step with it. */
static uint64_t draw_gap(uint64_t period, uint64_t now_ns)
{
    uint64_t gap = period / 2 + gmd_memo_mix(period, now_ns) % (period + 1);
    return GMD_MAX(gap, 1);
}

static bool spend(uint64_t now_ns)
{
    uint64_t until_ns = spent_until_ns;
    return until_ns < now_ns + BURST * INTERVAL_NS &&
           atomic_compare_exchange_strong(&spent_until_ns, &until_ns,
                                          GMD_MAX(until_ns, now_ns) + INTERVAL_NS);
}

uint64_t gmd_sampling_take(struct gmd_kernel_row *row)
{
    uint64_t now_ns = gmd_now_ns();
    uint64_t count = row->count;
    uint32_t period = row->period;

    /* Until a row is planned for, its gaps double. */
    row->due_count = count + draw_gap(period ? period : count, now_ns);
    n_asked += period != 0;
    if (!spend(now_ns)) {
        n_refused += period != 0;
        return 0;
    }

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
    if (times->n_timed > 0 && times->max_ns < SHORT_NS)
        return SHORT_RATE;
    if (times->n_timed < FIRST_SAMPLES)
        return FIRST_RATE;

    double relative_variance =
        times->sum_of_squares * times->weight / (times->sum_ns * times->sum_ns) - 1;
    return STEADY_RATE + RATE_PER_VARIANCE * GMD_MIN(GMD_MAX(relative_variance, 0), 1);
}

/* How many of its launches since the last plan the row would have liked timed. */
static double wanted_samples(const struct gmd_kernel_row *row, uint64_t count, double seconds)
{
    return GMD_MIN(wanted_rate(&row->times) * seconds, (double)(count - row->planned_count));
}

static void plan_row(struct gmd_kernel_row *row, double seconds, double scale, uint64_t now_ns)
{
    uint64_t count = row->count;
    if (count == row->planned_count)
        return;

    double exact =
        (double)(count - row->planned_count) / (wanted_samples(row, count, seconds) * scale);
    uint32_t period = (uint32_t)GMD_MIN(exact + 0.5, UINT32_MAX);
    uint64_t due_count = row->due_count;
    uint64_t n_left = due_count > count ? due_count - count : 0;

    /* The way still to go keeps its share of the period. A first one is anywhere in it. */
    row->due_count = count + (row->period ? n_left * period / row->period
                                          : gmd_memo_mix(row->site, now_ns) % period);
    row->period = period;
    row->planned_count = count;
}

static void share_out(double seconds, double n_planned, uint64_t now_ns)
{
    size_t n_rows;
    struct gmd_kernel_row *rows = gmd_rows_lock(&n_rows);
    double n_wanted = 0;

    for (const struct gmd_kernel_row *row = rows; row < rows + n_rows; row++)
        n_wanted += wanted_samples(row, row->count, seconds);
    for (struct gmd_kernel_row *row = rows; row < rows + n_rows; row++)
        plan_row(row, seconds, n_planned / GMD_MAX(n_wanted, n_planned), now_ns);
    gmd_rows_unlock();
}

void gmd_sampling_plan(uint64_t now_ns)
{
    static uint64_t plan_ns;
    static double rate = MOST_PLANNED;

    if (plan_ns == 0)
        plan_ns = now_ns;
    if (now_ns - plan_ns < PLAN_PERIOD_NS)
        return;

    /* A job that launches in bursts would else have only the start of each one timed. */
    unsigned n_turned_away = atomic_exchange(&n_refused, 0);
    bool is_over = n_turned_away > REFUSALS_BORNE * atomic_exchange(&n_asked, 0);
    rate = is_over ? GMD_MAX(rate * 0.8, LEAST_PLANNED) : GMD_MIN(rate * 1.1, MOST_PLANNED);

    double seconds = (double)(now_ns - plan_ns) / (double)GMD_SECOND;
    share_out(seconds, rate * seconds, now_ns);
    plan_ns = now_ns;
}
