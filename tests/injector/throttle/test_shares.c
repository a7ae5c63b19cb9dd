/* The controller against a model of the GPU. Every figure is a share of the unthrottled run. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "common/common.h"
#include "machine.h"

#define PHASES(...) ((const struct phase[]){__VA_ARGS__, {0}})
#define SECONDS(n) ((n)*GMD_SECOND)

static const struct phase short_kernels[] = {{.n_launches = 1, .kernel_ns = 20 * US}, {0}};
static const struct phase long_kernels[] = {{.n_launches = 1, .kernel_ns = 2 * GMD_MS}, {0}};
static const struct phase graphs[] = {{.n_launches = 1, .kernel_ns = 20 * US, .n_nodes = 200}, {0}};
static const struct phase training[] = {
    {.n_launches = 60, .kernel_ns = 4 * US, .host_ns = 30 * US},
    {.n_launches = 40, .kernel_ns = 400 * US, .host_ns = 20 * US},
    {.n_launches = 80, .kernel_ns = 60 * US, .host_ns = 20 * US},
    {.n_launches = 8, .kernel_ns = 1200 * US, .host_ns = 50 * US},
    {.n_launches = 100, .kernel_ns = 8 * US, .host_ns = 15 * US, .waits = true},
    {0},
};
static const struct phase *const all[] = {short_kernels, long_kernels, graphs, training};

static double percent_done(const struct job *job)
{
    struct job unthrottled = {.phases = job->phases};
    machine_run(&unthrottled, 1, SECONDS(1), SECONDS(5));
    return 100 * job->done / unthrottled.done;
}

static void expect_between(const struct job *job, double least, double most)
{
    double percent = percent_done(job);
    print_message("limit %u: %.1f\n", job->percent, percent);
    if (percent < least || percent > most)
        fail_msg("%.1f%% is not between %.1f%% and %.1f%%", percent, least, most);
}

static void expect_share(const struct job *job, double tolerance)
{
    expect_between(job, job->percent - tolerance, job->percent + tolerance);
}

static void expect_each_limit(struct job job, double tolerance)
{
    for (job.percent = 25; job.percent <= 75; job.percent += 25) {
        machine_run(&job, 1, SECONDS(3), SECONDS(8));
        expect_share(&job, tolerance);
    }
}

static void test_a_deep_queue_keeps_to_its_share(void **state)
{
    (void)state;
    for (size_t i = 0; i < GMD_COUNT(all); i++)
        expect_each_limit((struct job){.phases = all[i]}, 1.5);
}

static void test_a_launch_bound_job_keeps_to_its_share(void **state)
{
    (void)state;
    expect_each_limit((struct job){.phases = PHASES({300, 3 * US, 40 * US, .waits = true})}, 1.5);
}

static void test_kernels_that_run_together_are_charged_once(void **state)
{
    (void)state;
    expect_each_limit((struct job){.phases = PHASES({1, 500 * US, .n_beside = 3})}, 1.5);
}

static void test_a_job_within_its_share_is_not_slowed(void **state)
{
    struct job job = {PHASES({1, 3 * GMD_MS, .host_ns = 10 * GMD_MS}), .percent = 40};
    (void)state;

    machine_run(&job, 1, SECONDS(1), SECONDS(5));
    expect_between(&job, 98, 101);
}

static void test_the_first_second_cannot_run_ahead(void **state)
{
    struct job cold = {long_kernels, .percent = 25};
    struct job warmed = {PHASES({1, 2 * US, .kind = 1, .waits = true},
                                {1, 2 * US, 200 * GMD_MS, .kind = 1},
                                {9999, 2 * GMD_MS, .kind = 1}),
                         .percent = 25};
    (void)state;

    machine_run(&cold, 1, 0, SECONDS(1));
    expect_share(&cold, 3);
    machine_run(&warmed, 1, 0, SECONDS(1));
    assert_true(warmed.done > 0.15 && warmed.done < 0.28);
}

static void test_kernels_of_a_second_keep_to_the_share(void **state)
{
    struct job job = {PHASES({1, GMD_SECOND, .waits = true}), .percent = 50};
    (void)state;

    machine_run(&job, 1, 0, SECONDS(100));
    assert_true(job.done > 0.48 && job.done < 0.52);
}

static void test_a_kernel_whose_arguments_make_it_longer_is_charged_in_full(void **state)
{
    const struct phase *mixed = PHASES({7, 100 * US, .kind = 1}, {3, 3 * GMD_MS, .kind = 1});
    struct job turning = {PHASES({10000, 20 * US, .kind = 1, .waits = true},
                                 {9999, 2 * GMD_MS, 1900 * US, .kind = 1}),
                          .percent = 50};
    (void)state;

    expect_each_limit((struct job){.phases = mixed}, 1.5);
    machine_run(&turning, 1, SECONDS(1), SECONDS(2));
    assert_true(turning.done > 0.4 && turning.done < 0.55);
}

static void test_two_jobs_each_get_their_own_share(void **state)
{
    (void)state;
    for (size_t i = 0; i < GMD_COUNT(all) * GMD_COUNT(all); i++) {
        struct job jobs[] = {{all[i / GMD_COUNT(all)], .percent = 30},
                             {all[i % GMD_COUNT(all)], .percent = 60}};
        machine_run(jobs, 2, SECONDS(1), SECONDS(5));
        expect_share(&jobs[0], 3);
        expect_share(&jobs[1], 3);
    }
}

static void test_two_jobs_get_their_shares_after_a_kernel_has_outgrown_a_slice(void **state)
{
    const struct phase *phases =
        PHASES({5000, 20 * US, .kind = 1, .waits = true}, {8, 2400 * US, .kind = 1, .waits = true},
               {99999, 2400 * US, 1000 * US, .kind = 1});
    struct job jobs[] = {{phases, .percent = 30}, {phases, .percent = 60}};
    (void)state;

    machine_run(jobs, 2, SECONDS(5), SECONDS(10));
    expect_share(&jobs[0], 3);
    expect_share(&jobs[1], 3);
}

static void test_a_neighbour_is_noticed_on_a_skewed_clock(void **state)
{
    struct job jobs[] = {{long_kernels, .percent = 30, .clock_skew_ns = -5000000},
                         {long_kernels, .percent = 60, .clock_skew_ns = 5000000}};
    (void)state;

    machine_run(jobs, 2, SECONDS(1), SECONDS(5));
    expect_share(&jobs[0], 3);
    expect_share(&jobs[1], 3);
}

static void test_a_neighbour_with_no_limit_takes_only_the_rest(void **state)
{
    (void)state;
    for (size_t i = 0; i < GMD_COUNT(all); i++) {
        struct job jobs[] = {{all[i], .percent = 25}, {.phases = long_kernels}};
        machine_run(jobs, 2, SECONDS(1), SECONDS(5));
        expect_share(&jobs[0], 3);
        expect_between(&jobs[1], 66, 78);
    }
}

static void test_kernels_longer_than_a_slice_err_on_the_low_side(void **state)
{
    struct job jobs[] = {{PHASES({1, .kernel_ns = 10 * GMD_MS}), .percent = 30},
                         {.phases = long_kernels}};
    (void)state;

    machine_run(jobs, 2, SECONDS(1), SECONDS(5));
    expect_between(&jobs[0], 14, 30);
}

static void test_late_and_lost_records_do_not_move_the_share(void **state)
{
    (void)state;
    for (size_t i = 0; i < GMD_COUNT(all); i++)
        expect_each_limit((struct job){all[i], .record_delay_ns = 100 * GMD_MS}, 3);
    expect_each_limit((struct job){long_kernels, .loses_records = true}, 3);
}

static void test_the_duty_cycle_stays_while_a_guest_has_the_records(void **state)
{
    (void)state;
    for (size_t i = 0; i < GMD_COUNT(all); i++) {
        struct job job = {all[i], 50, .guest_from_ns = SECONDS(1), .guest_to_ns = SECONDS(7)};
        machine_run(&job, 1, SECONDS(1), SECONDS(7));
        expect_share(&job, 3);
        machine_run(&job, 1, SECONDS(7), SECONDS(10));
        expect_share(&job, 3);
    }
}

static void test_with_nothing_ever_measured_launching_time_is_rationed(void **state)
{
    const struct phase *phases = PHASES({1, 3 * US, .host_ns = 40 * US});
    (void)state;

    expect_each_limit((struct job){phases, .guest_to_ns = SECONDS(99)}, 3);
    expect_each_limit((struct job){phases, .has_no_times = true}, 3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_deep_queue_keeps_to_its_share),
        cmocka_unit_test(test_a_launch_bound_job_keeps_to_its_share),
        cmocka_unit_test(test_kernels_that_run_together_are_charged_once),
        cmocka_unit_test(test_a_job_within_its_share_is_not_slowed),
        cmocka_unit_test(test_the_first_second_cannot_run_ahead),
        cmocka_unit_test(test_kernels_of_a_second_keep_to_the_share),
        cmocka_unit_test(test_a_kernel_whose_arguments_make_it_longer_is_charged_in_full),
        cmocka_unit_test(test_two_jobs_each_get_their_own_share),
        cmocka_unit_test(test_two_jobs_get_their_shares_after_a_kernel_has_outgrown_a_slice),
        cmocka_unit_test(test_a_neighbour_is_noticed_on_a_skewed_clock),
        cmocka_unit_test(test_a_neighbour_with_no_limit_takes_only_the_rest),
        cmocka_unit_test(test_kernels_longer_than_a_slice_err_on_the_low_side),
        cmocka_unit_test(test_late_and_lost_records_do_not_move_the_share),
        cmocka_unit_test(test_the_duty_cycle_stays_while_a_guest_has_the_records),
        cmocka_unit_test(test_with_nothing_ever_measured_launching_time_is_rationed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
