#include "tests/model/stage.h"

#define TICK_NS (GMD_SECOND / 10)
#define MINUTE_NS (60 * GMD_SECOND)

static uint32_t cache_site(const char *line)
{
    return define_site(1, GMD__KIND__KIND_ALLOCATION, STACK("/lib/libc10_cuda.so", line));
}

/* By 10 MiB a second. */
static void grow(uint32_t site, int n_ticks)
{
    for (int i = 0; i < n_ticks; i++, stage.now_ns += TICK_NS)
        allocate(site, MIB);
}

static void tear_down(uint32_t site, int n_ticks)
{
    stage.now_ns += GMD_SECOND / 2;
    for (int i = 0; i < n_ticks; i++, stage.now_ns += GMD_MS)
        release(site, MIB);
}

static void fail_to_allocate(uint32_t site)
{
    play(REPORT(OOM, .oom = MESSAGE(Oom, oom, .time_ns = stage.now_ns, .site = site,
                                    .requested_bytes = MIB)));
}

static void assert_rate(const char *pointer, int64_t expected)
{
    assert_in_range(number(pointer), expected - expected / 10, expected + expected / 10);
}

static void test_growth_is_found_before_the_teardown_of_a_failed_job(void **state UNUSED)
{
    start(1);
    uint32_t site = site_in("a");
    grow(site, 200);
    tear_down(site, 200);
    goodbye(1);
    end();
    ask(QUERY(LEAKS));
    assert_int_equal(number("/groups/0/bytes"), 200 * MIB);
    assert_rate("/groups/0/bytes_per_second", 10 * MIB);
    assert_null(at("/seconds_to_oom"));
}

static void test_growth_that_was_freed_before_a_normal_exit_is_no_leak(void **state UNUSED)
{
    start(1);
    uint32_t site = site_in("a");
    grow(site, 200);
    tear_down(site, 200);
    goodbye(0);
    end();
    ask(QUERY(LEAKS));
    assert_int_equal(length("/groups"), 0);
    assert_int_equal(number("/bytes_per_second"), 0);
}

static void test_a_job_that_hangs_after_running_out_is_judged_until_then(void **state UNUSED)
{
    start(1);
    uint32_t site = site_in("a");
    grow(site, 200);
    fail_to_allocate(site);
    stage.now_ns += 10 * MINUTE_NS;
    end();
    ask(QUERY(LEAKS));
    assert_string_equal(text("/verdict"), "killed");
    assert_rate("/bytes_per_second", 10 * MIB);

    gmd_model_expire(stage.model, stage.now_ns + 10000 * MINUTE_NS);
    assert_int_equal(try_ask(QUERY(LEAKS)), -ESRCH);
    ask(QUERY(OOMS));
    assert_rate("/ooms/0/growth/bytes_per_second", 10 * MIB);
}

static void test_a_cache_is_judged_whole_and_is_never_clean(void **state UNUSED)
{
    start(1);
    uint32_t old = cache_site("py|old|a.py|1");
    uint32_t new = cache_site("py|new|a.py|2");
    for (int i = 0; i < 200; i++)
        allocate(old, MIB);
    for (int i = 0; i < 200; i++) {
        release(old, MIB);
        grow(new, 1);
    }
    ask(QUERY(LEAKS));
    assert_int_equal(length("/groups"), 0);
    assert_int_equal(number("/unseen_bytes"), 200 * MIB);

    grow(new, 600);
    ask(QUERY(LEAKS));
    assert_string_equal(text("/groups/0/name"), "new (a.py:2)");
    assert_rate("/bytes_per_second", 10 * MIB);

    goodbye(0);
    end();
    ask(QUERY(LEAKS));
    assert_int_equal(number("/bytes_per_second"), 0);
    assert_true(flag("/unseen_grew"));
    assert_string_equal(text("/unseen/0/library"), "PyTorch allocator");
}

static void test_a_leak_over_many_stacks_is_found_but_no_ring_of_them(void **state UNUSED)
{
    uint32_t sites[300];

    start(1);
    for (size_t i = 0; i < 100; i++)
        grow(sites[i] = site_in("request"), 1);
    ask(QUERY(LEAKS));
    assert_rate("/groups/0/bytes_per_second", 10 * MIB);

    for (size_t i = 100; i < GMD_COUNT(sites); i++) {
        release(sites[i - 100], MIB);
        grow(sites[i] = site_in("request"), 1);
    }
    ask(QUERY(LEAKS));
    assert_int_equal(length("/groups"), 0);
}

static void test_a_leak_that_begins_after_days_is_found_but_no_daily_phase(void **state UNUSED)
{
    start(1);
    uint32_t leak = site_in("leak");
    uint32_t phase = site_in("phase");
    for (int day = 0; day < 5; day++) {
        tear_down(phase, day > 0 ? 300 : 0);
        stage.now_ns += 1440 * MINUTE_NS;
        for (int i = 0; i < 300; i++, stage.now_ns += 2 * GMD_SECOND) {
            allocate(phase, MIB);
            if (day == 4)
                allocate(leak, 2 * MIB);
        }
    }
    ask(QUERY(LEAKS));
    assert_int_equal(length("/groups"), 1);
    assert_string_equal(text("/groups/0/name"), "leak (app.c:1)");
    assert_rate("/bytes_per_second", MIB);
}

static void test_growth_that_dies_away_is_no_leak(void **state UNUSED)
{
    start(1);
    uint32_t site = site_in("memo");
    for (uint64_t left = GIB; left > GIB / 100; left -= left / 100, stage.now_ns += GMD_SECOND)
        allocate(site, left / 100);
    ask(QUERY(LEAKS));
    assert_int_equal(length("/groups"), 0);
}

static void test_too_short_a_run_is_unknown(void **state UNUSED)
{
    start(1);
    grow(site_in("a"), 10);
    ask(QUERY(LEAKS));
    assert_int_equal(length("/groups"), 0);
    assert_non_null(strstr(text("/unknown_reason"), "2 s"));
}

static void
test_the_forecast_takes_the_free_memory_the_neighbours_and_the_limit(void **state UNUSED)
{
    start(2);
    uint32_t site = site_in("a");
    start(1);
    site_in("a");
    for (int i = 0; i < 200; i++) {
        stage.key = 2;
        allocate(site, 3 * MIB);
        stage.key = 1;
        grow(site, 1);
    }
    ask(QUERY(LEAKS, .selector = by_pid(PID_BASE + 1)));
    assert_null(at("/seconds_to_oom"));

    NVML({1, 700 * MIB}, {2, 1100 * MIB});
    ask(QUERY(DEVICES));
    int64_t expected = number("/devices/1/free_bytes") / (40 * MIB);
    ask(QUERY(LEAKS, .selector = by_pid(PID_BASE + 1)));
    assert_in_range(seconds("/seconds_to_oom"), expected * 9 / 10, expected * 11 / 10);

    Gmd__GpuSample sample = gpu_sample(200 * MIB, 0);
    sample.room_bytes = 1700 * MIB;
    send_sample(sample, 0);
    ask(QUERY(LEAKS, .selector = by_pid(PID_BASE + 1)));
    assert_in_range(seconds("/seconds_to_oom"), 90, 110);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STAGED(test_growth_is_found_before_the_teardown_of_a_failed_job),
        STAGED(test_growth_that_was_freed_before_a_normal_exit_is_no_leak),
        STAGED(test_a_job_that_hangs_after_running_out_is_judged_until_then),
        STAGED(test_a_cache_is_judged_whole_and_is_never_clean),
        STAGED(test_a_leak_over_many_stacks_is_found_but_no_ring_of_them),
        STAGED(test_a_leak_that_begins_after_days_is_found_but_no_daily_phase),
        STAGED(test_growth_that_dies_away_is_no_leak),
        STAGED(test_too_short_a_run_is_unknown),
        STAGED(test_the_forecast_takes_the_free_memory_the_neighbours_and_the_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
