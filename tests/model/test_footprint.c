#include "tests/model/stage.h"

#define CONTEXT (500 * MIB) /* As in gpu_sample. */

/* Sets the footprint that the injector keeps, as it does: a free and an allocation of one time. */
static void set_footprint(uint32_t key, uint32_t site, uint64_t before_bytes, uint64_t bytes)
{
    size_t first = before_bytes == 0;
    size_t n = 2 - first;

    stage.key = key;
    play(REPORT(MEMORY, .memory = MESSAGE(
                            MemoryBatch, memory_batch, .base_ns = stage.now_ns, .n_delta_ns = n,
                            .delta_ns = (uint64_t[]){0, 0}, .n_op = n,
                            .op = (uint32_t[]){GMD__OP__OP_FREE, GMD__OP__OP_ALLOCATE} + first,
                            .n_site = n, .site = (uint32_t[]){site, site}, .n_bytes = n,
                            .bytes = (uint64_t[]){before_bytes, bytes} + first,
                            .n_address_delta = n, .address_delta = (int64_t[]){0, 0})));
}

static void start_in_run(uint32_t key)
{
    Gmd__Hello message = hello();

    identify(key, "app");
    message.run = "run";
    play(REPORT(HELLO, .hello = &message));
    define_gpus();
}

/* Returns the footprint's site. */
static uint32_t start_with_context(uint32_t key)
{
    start_in_run(key);
    uint32_t site = define_site(1, GMD__KIND__KIND_FOOTPRINT, 0);
    set_footprint(key, site, 0, CONTEXT);
    return site;
}

static void spike(uint32_t key, uint32_t site, int64_t bytes)
{
    set_footprint(key, site, CONTEXT, (uint64_t)(CONTEXT + bytes));
    set_footprint(key, site, (uint64_t)(CONTEXT + bytes), CONTEXT);
}

static void read_at_rest(int64_t driver_bytes, Gmd__GpuSample sample)
{
    uint64_t steady_ns = stage.now_ns;

    NVML({1, driver_bytes});
    send_sample(sample, steady_ns);
}

/* reason is a part of it, or NULL for an exact figure. */
static void expect_process(int64_t bytes, const char *reason)
{
    ask(QUERY(SHOW));
    assert_int_equal(number("/gpus/0/peak_footprint_bytes"), bytes);
    assert_int_equal(flag("/gpus/0/footprint_exact"), !reason);
    if (reason)
        assert_non_null(strstr(text("/gpus/0/footprint_inexact_reason"), reason));
}

static void expect_job(int64_t bytes, bool is_exact)
{
    ask(QUERY(JOBS, .all = true));
    assert_int_equal(number("/jobs/0/peak_footprint_bytes"), bytes);
    assert_int_equal(number("/jobs/0/gpus/0/peak_footprint_bytes"), bytes);
    assert_int_equal(flag("/jobs/0/footprint_exact"), is_exact);
}

static void leave(uint32_t key)
{
    stage.key = key;
    goodbye(0);
    end();
}

static void test_a_spike_is_exact_and_is_no_record_of_the_program(void **state UNUSED)
{
    spike(1, start_with_context(1), GIB);
    read_at_rest(CONTEXT + 4 * MIB, gpu_sample(0, 0));
    expect_process(CONTEXT + GIB, NULL);
    assert_int_equal(number("/gpus/0/peak_allocated_bytes"), 0);
    assert_int_equal(number("/records/memory/received"), 0);
}

static void test_it_is_never_below_a_reading(void **state UNUSED)
{
    start_with_context(1);
    read_at_rest(CONTEXT + 4 * MIB, gpu_sample(0, 0));
    expect_process(CONTEXT + 4 * MIB, NULL);
    NVML({1, 2 * GIB});
    expect_process(2 * GIB, "do not add up");
}

static void test_unexplained_bytes_count_at_a_spike_too(void **state UNUSED)
{
    uint32_t site = start_with_context(1);

    read_at_rest(CONTEXT + 200 * MIB, gpu_sample(0, 0));
    spike(1, site, GIB);
    expect_process(CONTEXT + GIB + 200 * MIB, "do not add up");
    read_at_rest(CONTEXT + 200 * MIB, gpu_sample(0, 0));
    read_at_rest(CONTEXT, gpu_sample(0, 0));
    expect_process(CONTEXT + GIB + 200 * MIB, "do not add up");
}

static void test_a_pool_that_nvml_shows_early_or_late_counts_once(void **state UNUSED)
{
    uint32_t site = start_with_context(1);

    read_at_rest(CONTEXT + 3 * GIB, gpu_sample(0, 0));
    define_site(1, GMD__KIND__KIND_POOL, 0);
    spike(1, site, 3 * GIB);
    read_at_rest(CONTEXT + 3 * GIB, gpu_sample(0, 0));
    expect_process(CONTEXT + 3 * GIB, "do not add up");
    read_at_rest(CONTEXT, gpu_sample(0, 0));
    expect_process(CONTEXT + 3 * GIB, NULL);
    leave(1);
    expect_job(CONTEXT + 3 * GIB, true);
}

static void test_unexplained_bytes_that_last_count_beside_a_pool(void **state UNUSED)
{
    uint32_t site = start_with_context(1);
    Gmd__GpuSample sample = gpu_sample(0, 0);

    define_site(1, GMD__KIND__KIND_POOL, 0);
    read_at_rest(CONTEXT + 200 * MIB, sample);
    spike(1, site, GIB);
    sample.pool_cached_bytes = 32 * MIB;
    read_at_rest(CONTEXT + 232 * MIB, sample);
    expect_process(CONTEXT + GIB + 200 * MIB, "do not add up");
}

static void test_code_that_is_measured_late_counts_once(void **state UNUSED)
{
    uint32_t site = start_with_context(1);
    Gmd__GpuSample sample = gpu_sample(0, 0);

    read_at_rest(CONTEXT + 200 * MIB, sample);
    set_footprint(1, site, CONTEXT, CONTEXT + 200 * MIB);
    sample.modules_bytes = 200 * MIB;
    read_at_rest(CONTEXT + 200 * MIB, sample);
    expect_process(CONTEXT + 200 * MIB, NULL);
}

static void test_an_unmeasured_part_is_not_exact(void **state UNUSED)
{
    Gmd__GpuSample sample = gpu_sample(0, 0);

    start_with_context(1);
    sample.footprint_lacks_part = true;
    send_sample(sample, 0);
    expect_process(CONTEXT, "could not be measured");
    leave(1);
    expect_job(CONTEXT, false);
}

static void test_an_injector_that_keeps_none_gets_an_estimate(void **state UNUSED)
{
    Gmd__GpuSample sample = gpu_sample(7 * GIB, 0);

    start(1);
    uint32_t site = site_in("a");
    allocate(site, 7 * GIB);
    sample.local_memory_bytes = 2 * GIB;
    send_sample(sample, 0);
    allocate(site, GIB);
    release(site, GIB);
    release(site, 7 * GIB);
    send_sample(gpu_sample(0, 0), 0);
    expect_process(10 * GIB + CONTEXT, "estimated");
    expect_job(10 * GIB + CONTEXT, false);
    assert_int_equal(try_ask(QUERY(TIMELINE, .space = GMD__SPACE__SPACE_FOOTPRINT)), -ENODATA);
}

static void test_an_untraced_process_has_its_highest_reading(void **state UNUSED)
{
    identify(1, "other");
    NVML({1, 3 * GIB});
    NVML({1, GIB});
    expect_process(3 * GIB, "not traced");
    expect_job(3 * GIB, false);
}

static void test_a_jobs_is_of_one_moment_live_and_in_a_capture(void **state UNUSED)
{
    struct gmd_model_options options = gmd_model_file_options();

    stage.records = true;
    restart(gmd_model_daemon_options());
    uint32_t first = start_with_context(1);
    uint32_t second = start_with_context(2);
    spike(1, first, 3 * GIB);
    spike(2, second, 2 * GIB);
    leave(1);
    spike(2, second, 3 * GIB + 100 * MIB);
    leave(2);
    expect_job(2 * CONTEXT + 3 * GIB, true);

    stage.key = 0;
    play(EVENT(TRAILER, .trailer = MESSAGE(Trailer, trailer, .error = "")));
    gmd_model_free(stage.model);
    assert_int_equal(gmd_model_new(&stage.model, &options), 0);
    assert_int_equal(load(stage.model, stage.capture.data, stage.capture.size_bytes), 0);
    stage.skips_round_trip = true;
    expect_job(2 * CONTEXT + 3 * GIB, true);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STAGED(test_a_spike_is_exact_and_is_no_record_of_the_program),
        STAGED(test_it_is_never_below_a_reading),
        STAGED(test_unexplained_bytes_count_at_a_spike_too),
        STAGED(test_a_pool_that_nvml_shows_early_or_late_counts_once),
        STAGED(test_unexplained_bytes_that_last_count_beside_a_pool),
        STAGED(test_code_that_is_measured_late_counts_once),
        STAGED(test_an_unmeasured_part_is_not_exact),
        STAGED(test_an_injector_that_keeps_none_gets_an_estimate),
        STAGED(test_an_untraced_process_has_its_highest_reading),
        STAGED(test_a_jobs_is_of_one_moment_live_and_in_a_capture),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
