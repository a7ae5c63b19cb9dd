#include "injector/kernels/sampling.h"

#include "common/clock.h"
#include "common/common.h"

/* Timing a launch costs the job's thread about 12 us, and the GPU about 3. */
#define INTERVAL_NS (5 * GMD_MS)
/*
 * How many may be timed at once. With the smaller number, a host that runs ahead would have only
 * each step's start timed; it is for new rows of a kernel that has had its first few.
 */
#define BURST 128U
#define SPARE_BURST 8U
#define FIRST_OF_KERNEL 3U

/* The plan stays under that budget, and takes only a small part of a busy job's launches. */
#define PLAN_PERIOD_NS (500 * GMD_MS)
#define MOST_PLANNED 150.0 /* Each second. */
#define LEAST_PLANNED 60.0
#define SHARE_OF_LAUNCHES 0.01

/* What a row asks for each second. One whose times vary needs many more for the same error. */
#define FIRST_SAMPLES 6U
#define FIRST_RATE 2.0
#define SHORT_NS 10000U /* Below this the events' own error outweighs that of sampling. */
#define SHORT_RATE 0.1
#define STEADY_RATE 0.25
#define STEADY_SHARE 0.05 /* Of its launches: one in each step may be unlike the others. */
#define RATE_PER_VARIANCE 100.0

/*
 * From a random start, each launch turns a pointer by the golden ratio, and is timed if that lands
 * in a small arc. Whatever the length of the job's loop, each place in it is then hit about equally
 * often, far more evenly than by independent draws.
 */
#define GOLDEN_TURN UINT64_C(0x9e3779b97f4a7c15)
#define LOOK_AHEAD 4096U

/* A row may seem steady at first. Its few samples from then must not outweigh the many after. */
#define LEAST_SAMPLES 64U
#define SLOWDOWN 8U

static _Atomic uint64_t spent_until_ns;

static bool is_chosen(const struct gmd_kernel_row *row, uint64_t launch, uint64_t period)
{
    return row->phase + launch * GOLDEN_TURN <= UINT64_MAX / period;
}

/* Sets when the row is next looked at: at its next chosen launch, if that is near. */
static void find_next(struct gmd_kernel_row *row, uint64_t launch, uint64_t period)
{
    uint64_t last = launch + LOOK_AHEAD;
    while (launch < last && !is_chosen(row, launch, period))
        launch++;
    row->due_count = launch;
}

static bool spend(uint64_t n_at_once, uint64_t now_ns)
{
    uint64_t until_ns = spent_until_ns;
    return until_ns < now_ns + n_at_once * INTERVAL_NS &&
           atomic_compare_exchange_strong(&spent_until_ns, &until_ns,
                                          GMD_MAX(until_ns, now_ns) + INTERVAL_NS);
}

uint64_t gmd_sampling_take(struct gmd_kernel_row *row, bool may_time, uint64_t now_ns)
{
    uint64_t launch = row->count;
    uint64_t planned = row->period;
    /* Until a row is planned for, ever fewer of its launches are timed. */
    uint64_t period = planned ? planned : GMD_MAX(launch, 1);

    find_next(row, launch + 1, period);
    bool is_needed = planned || row->first->n_chosen < FIRST_OF_KERNEL;
    if (!may_time || !is_chosen(row, launch, period) ||
        !spend(is_needed ? BURST : SPARE_BURST, now_ns))
        return 0;

    row->first->n_chosen++;
    return GMD_MIN(period, 1 + (launch - GMD_MIN(launch, row->closed_count)) / LEAST_SAMPLES);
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

static double wanted_rate(const struct gmd_kernel_row *row, double launch_rate)
{
    const struct gmd_times *times = &row->times;
    uint64_t n_timed = times->n_timed - row->n_timed_at_close;

    if (n_timed > 0 && times->max_ns < SHORT_NS)
        return SHORT_RATE;
    if (n_timed < FIRST_SAMPLES)
        return FIRST_RATE + STEADY_SHARE * launch_rate;

    double relative_variance =
        times->sum_of_squares * times->weight / (times->sum_ns * times->sum_ns) - 1;
    return STEADY_RATE + STEADY_SHARE * launch_rate +
           RATE_PER_VARIANCE * GMD_MIN(GMD_MAX(relative_variance, 0), 1);
}

/* How many of its launches since the last plan the row would have liked timed. */
static double wanted_samples(const struct gmd_kernel_row *row, uint64_t count, double seconds)
{
    double n_launches = (double)(count - row->planned_count);
    double n_wanted = wanted_rate(row, n_launches / seconds) * seconds;
    return GMD_MIN(n_wanted, n_launches);
}

static void plan_row(struct gmd_kernel_row *row, double seconds, double scale)
{
    uint64_t count = row->count;
    if (count == row->planned_count)
        return;

    double period =
        (double)(count - row->planned_count) / (wanted_samples(row, count, seconds) * scale);
    row->period = (uint32_t)GMD_MIN(period + 0.5, UINT32_MAX);
    row->planned_count = count;
    row->due_count = count;
}

/*
 * A kernel whose launches slow to a trickle may have grown far longer. Its earlier launches then
 * keep the time that they had, and their mean stands only until the next is measured.
 */
static void close_if_slowed(struct gmd_kernel_row *row, uint64_t n_launches)
{
    struct gmd_times *times = &row->times;
    uint64_t n_open = row->planned_count - row->closed_count;

    if (times->n_timed > 0 && n_launches * SLOWDOWN * row->n_plans < n_open) {
        times->sum_ns /= times->weight;
        times->sum_of_squares /= times->weight;
        times->weight = 1;
        row->closed_ns += (double)n_open * times->sum_ns;
        row->closed_count = row->planned_count;
        row->n_timed_at_close = times->n_timed;
        row->n_plans = 0;
    }
    row->n_plans++;
}

static void share_out(double seconds)
{
    size_t n_rows;
    struct gmd_kernel_row *rows = gmd_rows_lock(&n_rows);
    double n_wanted = 0;
    double n_launches = 0;

    for (struct gmd_kernel_row *row = rows; row < rows + n_rows; row++) {
        uint64_t count = row->count;
        if (count != row->planned_count)
            close_if_slowed(row, count - row->planned_count);
        n_wanted += row->is_at_switch ? 0 : wanted_samples(row, count, seconds);
        n_launches += (double)(count - row->planned_count);
    }
    double n_planned = GMD_MAX(n_launches * SHARE_OF_LAUNCHES, LEAST_PLANNED * seconds);
    n_planned = GMD_MIN(n_planned, MOST_PLANNED * seconds);
    for (struct gmd_kernel_row *row = rows; row < rows + n_rows; row++)
        plan_row(row, seconds, n_planned / GMD_MAX(n_wanted, n_planned));
    gmd_rows_unlock();
}

void gmd_sampling_plan(uint64_t now_ns)
{
    static uint64_t plan_ns;

    if (plan_ns && now_ns - plan_ns < PLAN_PERIOD_NS)
        return;
    if (plan_ns)
        share_out((double)(now_ns - plan_ns) / (double)GMD_SECOND);
    plan_ns = now_ns;
}
