/* The choice of launches to time, on a simulated clock. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#include <cmocka.h>

#include "common/clock.h"
#include "injector/base/dictionary.h"
#include "injector/kernels/sampling.h"

#define N_KERNELS 60
#define STEP_NS (60 * GMD_MS)
#define N_STEPS 500 /* Half a minute. */

static uint64_t now_ns = GMD_SECOND;
static uint64_t n_timed;

/* Of the kernels that serve two sizes. */
struct errors {
    unsigned n_kernels;
    unsigned n_close;
    double sum_of_ratios;
};

static struct gmd_kernel_row *new_row(void)
{
    static unsigned n_made;
    char name[16];

    snprintf(name, sizeof(name), "k%u", n_made++);
    struct gmd_code code = {.name = gmd_dictionary_text(name)};
    struct gmd_kernel_row *row =
        gmd_rows_find(&code, 1, (struct gmd_place){0}, &(struct gmd_shape){0}, 0);
    row->phase = UINT64_C(0xd1342543de82ef95) * n_made; /* The same in every run. */
    return row;
}

static void launch(struct gmd_kernel_row *row, uint64_t duration_ns, uint64_t host_ns)
{
    uint64_t weight = gmd_row_is_due(row) ? gmd_sampling_take(row, true, now_ns) : 0;
    if (weight)
        gmd_sampling_add_time(row, duration_ns, weight);
    n_timed += weight != 0;
    gmd_row_count(row);
    now_ns += host_ns;
    gmd_sampling_plan(now_ns);
}

static double mean_ns(const struct gmd_kernel_row *row)
{
    double open_ns =
        (double)(row->count - row->closed_count) * row->times.sum_ns / row->times.weight;
    return (row->closed_ns + open_ns) / (double)row->count;
}

/* Every tenth kernel serves two sizes, as a GEMM does a model's layers and its head. */
static void run_loop(uint64_t n_layers, uint64_t launching_ns, struct errors *errors)
{
    struct gmd_kernel_row *rows[N_KERNELS];
    uint64_t n_before = n_timed;

    for (size_t i = 0; i < N_KERNELS; i++)
        rows[i] = new_row();
    for (int step = 0; step < N_STEPS; step++) {
        for (uint64_t layer = 1; layer <= n_layers; layer++)
            for (size_t i = 0; i < N_KERNELS; i++)
                launch(rows[i], i % 10 == 0 && layer == n_layers ? 400000 : 100000,
                       launching_ns / n_layers / N_KERNELS);
        now_ns += STEP_NS - launching_ns;
    }

    for (size_t i = 0; i < N_KERNELS; i += 10) {
        double ratio = mean_ns(rows[i]) / (100000 + 300000.0 / (double)n_layers);
        errors->n_kernels++;
        errors->n_close += ratio > 0.95 && ratio < 1.05;
        errors->sum_of_ratios += ratio;
    }
    assert_in_range(n_timed - n_before, N_KERNELS, 200 * N_STEPS * STEP_NS / GMD_SECOND);
}

/* A size that is rare may be found late, so a few are further off. */
static void check_loops(uint64_t launching_ns)
{
    struct errors errors = {0};

    for (uint64_t n_layers = 2; n_layers <= 8; n_layers++)
        run_loop(n_layers, launching_ns, &errors);
    assert_in_range(100 * errors.n_close / errors.n_kernels, 85, 100);
    assert_in_range(1000 * errors.sum_of_ratios / errors.n_kernels, 980, 1020);
}

static void test_kernels_of_two_sizes_are_estimated_whatever_the_loop(void **state)
{
    (void)state;
    check_loops(STEP_NS);
}

static void test_a_host_that_runs_ahead_of_the_gpu_does_not_skew_the_times(void **state)
{
    (void)state;
    check_loops(STEP_NS / 10);
}

static void test_a_long_steady_past_keeps_its_weight(void **state)
{
    struct gmd_kernel_row *row = new_row();

    (void)state;
    for (int i = 0; i < 1000000; i++)
        launch(row, i < 900000 ? 100000 : 1100000, GMD_MS);
    assert_in_range(mean_ns(row), 190000, 210000);
}

static void test_launches_that_were_short_stay_so_when_the_kernel_grows_long(void **state)
{
    struct gmd_kernel_row *row = new_row();

    (void)state;
    for (int i = 0; i < 1000000; i++)
        launch(row, 2000, 4000);
    for (int i = 0; i < 50000; i++)
        launch(row, 200000, 200000);
    assert_in_range(mean_ns(row) * (double)row->count / GMD_MS, 11000, 13000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_kernels_of_two_sizes_are_estimated_whatever_the_loop),
        cmocka_unit_test(test_a_host_that_runs_ahead_of_the_gpu_does_not_skew_the_times),
        cmocka_unit_test(test_launches_that_were_short_stay_so_when_the_kernel_grows_long),
        cmocka_unit_test(test_a_long_steady_past_keeps_its_weight),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
