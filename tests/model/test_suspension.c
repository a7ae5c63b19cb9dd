/* A process that cuda-checkpoint has moved off its GPUs. */
#include "tests/model/stage.h"

#define ON GMD__KERNEL_STATE__KERNEL_STATE_ON
#define HELD (GIB + 500 * MIB)

static void start_with_memory(void)
{
    start(1);
    allocate(site_in("a"), GIB);
    uint64_t steady_since_ns = stage.now_ns;
    NVML({1, HELD}, {2, GIB});
    send_sample(gpu_sample(GIB, 0), steady_since_ns);
}

static void suspend(void)
{
    play(STATUS(.kernel_state = ON, .is_suspended = true));
    play(REPORT(SAMPLE, .sample = MESSAGE(Sample, sample, .time_ns = stage.now_ns, .sync = 1)));
}

static void expect_held(int64_t allocated_bytes, int64_t driver_bytes)
{
    ask(QUERY(SHOW, .selector = by_pid(PID_BASE + 1)));
    assert_int_equal(flag("/suspended"), allocated_bytes == 0);
    assert_true(flag("/complete"));
    assert_int_equal(length("/waste"), 0);
    assert_int_equal(number("/gpus/0/allocated_bytes"), allocated_bytes);
    assert_int_equal(number("/gpus/0/driver_bytes"), driver_bytes);
    assert_int_equal(number("/gpus/0/breakdown_bytes/allocations"), allocated_bytes);
    assert_int_equal(number("/gpus/0/breakdown_bytes/unexplained"), 0);
    assert_int_equal(number("/gpus/0/peak_allocated_bytes"), GIB);
    assert_int_equal(number("/gpus/0/peak_driver_bytes"), HELD);
    assert_int_equal(length("/gpus/0/contexts"), 1);
    ask(QUERY(JOBS));
    assert_int_equal(number("/jobs/0/allocated_bytes"), allocated_bytes);
    assert_int_equal(number("/jobs/0/driver_bytes"), driver_bytes);
    assert_int_equal(number("/jobs/0/peak_allocated_bytes"), GIB);
    ask(QUERY(DEVICES));
    assert_int_equal(number("/totals/allocated_bytes"), allocated_bytes);
    assert_int_equal(number("/totals/n_processes"), 1 + (allocated_bytes > 0));
}

static void test_it_holds_nothing_until_it_is_restored(void **state UNUSED)
{
    start_with_memory();
    expect_held(GIB, HELD);
    suspend();
    expect_held(0, 0);
    assert_false(gmd_model_wants_sample(stage.model, 1));

    stage.utilization_percent = 0;
    NVML({2, GIB});
    stage.now_ns += 3600 * GMD_SECOND;
    expect_held(0, 0);
    check_round_trip();

    play(STATUS(.kernel_state = ON));
    NVML({1, HELD}, {2, GIB});
    expect_held(GIB, HELD);
}

static void test_what_nvml_still_lists_is_not_hidden(void **state UNUSED)
{
    start_with_memory();
    suspend();
    stage.now_ns += GMD_SECOND;
    NVML({1, 2 * MIB});
    ask(QUERY(SHOW));
    assert_int_equal(number("/gpus/0/driver_bytes"), 2 * MIB);
    assert_int_equal(number("/gpus/0/breakdown_bytes/unexplained"), 2 * MIB);
}

static void test_it_is_not_blamed_for_silence(void **state UNUSED)
{
    start_with_memory();
    suspend();
    gmd_model_set_late(stage.model, 1, true);
    ask(QUERY(SHOW));
    assert_true(flag("/kernels_complete"));
}

static void test_it_is_not_blamed_for_anothers_failure(void **state UNUSED)
{
    start_with_memory();
    suspend();
    start(2);
    play(REPORT(OOM, .oom = MESSAGE(Oom, oom, 1, stage.now_ns, site_in("b"), 90 * GIB, 1)));
    ask(QUERY(OOMS));
    assert_int_equal(number("/ooms/0/holders/1/pid"), PID_BASE + 1);
    assert_int_equal(number("/ooms/0/holders/1/bytes"), 0);
}

static void test_a_timeline_does_not_vouch_for_a_sum_with_it(void **state UNUSED)
{
    start(2);
    allocate(site_in("b"), GIB);
    start_with_memory();
    ask(QUERY(TIMELINE, .together = true));
    assert_true(flag("/exact_sum"));
    suspend();
    ask(QUERY(TIMELINE, .together = true));
    assert_false(flag("/exact_sum"));
}

static void test_one_that_ends_meanwhile_keeps_its_last_figures(void **state UNUSED)
{
    start_with_memory();
    suspend();
    NVML({2, GIB});
    end();
    ask(QUERY(SHOW));
    assert_false(flag("/suspended"));
    assert_int_equal(number("/gpus/0/allocated_bytes"), GIB);
    assert_int_equal(number("/gpus/0/driver_bytes"), HELD);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STAGED(test_it_holds_nothing_until_it_is_restored),
        STAGED(test_what_nvml_still_lists_is_not_hidden),
        STAGED(test_it_is_not_blamed_for_silence),
        STAGED(test_it_is_not_blamed_for_anothers_failure),
        STAGED(test_a_timeline_does_not_vouch_for_a_sum_with_it),
        STAGED(test_one_that_ends_meanwhile_keeps_its_last_figures),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
