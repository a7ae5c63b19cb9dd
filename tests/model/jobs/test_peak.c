/* A job's simultaneous peak, whatever the order in which its processes' records come. */
#include "tests/model/jobs/members.h"

#include "model/jobs/measure.h"
#include "model/state/state.h"

static void test_a_free_that_comes_after_a_later_allocation_makes_no_peak(UNUSED void **state)
{
    join(1, "a");
    join(2, "a");
    change(1, 3 * GIB);
    uint64_t freed_ns = stage.now_ns++;
    change(2, 2 * GIB);
    expect_peak(3 * GIB, "not merged yet");

    pass(2);
    change_at(1, ON_A, -3 * GIB, freed_ns);
    expect_peak(3 * GIB, NULL);
    assert_int_equal(number("/jobs/0/allocated_bytes"), 2 * GIB);
}

static void test_a_suspended_member_adds_nothing_to_the_peak(UNUSED void **state)
{
    join(1, "a");
    join(2, "a");
    change(1, 3 * GIB);
    play(STATUS(.is_suspended = true));
    change(2, 2 * GIB);
    pass(3);
    expect_peak(3 * GIB, NULL);

    change(2, -GIB);
    stage.key = 1;
    play(STATUS());
    pass(3);
    expect_peak(4 * GIB, NULL);
    replay();
    expect_peak(5 * GIB, "suspended");
}

static void test_a_member_killed_while_suspended_adds_nothing_to_the_peak(UNUSED void **state)
{
    join(1, "a");
    join(2, "a");
    change(1, 3 * GIB);
    play(STATUS(.is_suspended = true));
    change(2, 2 * GIB);
    pass(3);

    stage.key = 1;
    end();
    pass(3);
    expect_peak(3 * GIB, "without calling exit");
}

static void test_a_record_that_misses_the_window_is_marked(UNUSED void **state)
{
    join(1, "a");
    join(2, "a");
    change(1, 3 * GIB);
    uint64_t freed_ns = stage.now_ns++;
    change(2, 2 * GIB);
    pass(3);
    expect_peak(5 * GIB, NULL);

    change_at(1, ON_A, -3 * GIB, freed_ns);
    expect_peak(5 * GIB, "too late");
    replay();
    expect_peak(3 * GIB, NULL);
}

static void test_a_daemon_that_was_held_up_still_merges_in_order(UNUSED void **state)
{
    join(1, "a");
    join(2, "a");
    change(1, 3 * GIB);
    uint64_t freed_ns = stage.now_ns++;
    change(2, 2 * GIB);
    gmd_model_expire(stage.model, stage.now_ns += 600 * GMD_SECOND);
    change_at(1, ON_A, -3 * GIB, freed_ns);
    expect_peak(3 * GIB, NULL);
}

static void test_memory_left_at_exit_goes_with_the_goodbye(UNUSED void **state)
{
    join(1, "a");
    change(1, 3 * GIB);
    goodbye(0);
    join(2, "a");
    change(2, 2 * GIB);
    stage.key = 1;
    end();
    expect_peak(3 * GIB, NULL);

    /* One that hangs in its exit handlers still holds it. */
    stage.key = 2;
    goodbye(0);
    join(3, "a");
    change(3, 2 * GIB);
    pass(5);
    stage.key = 2;
    end();
    expect_peak(4 * GIB, NULL);
    replay();
    expect_peak(4 * GIB, NULL);
}

static void test_each_gpu_has_its_own_peak(UNUSED void **state)
{
    join(1, "a");
    join(2, "a");
    NVML({0});
    change(1, 3 * GIB);
    change(1, -3 * GIB);
    change_at(2, ON_B, 2 * GIB, stage.now_ns);
    change(1, 2 * GIB);
    pass(3);
    expect_peak(4 * GIB, NULL);
    assert_string_equal(text("/jobs/0/gpus/0/uuid"), GPU_B);
    assert_int_equal(number("/jobs/0/gpus/0/peak_allocated_bytes"), 2 * GIB);
    assert_int_equal(number("/jobs/0/gpus/1/peak_allocated_bytes"), 3 * GIB);
}

static void test_a_gap_makes_the_peak_inexact_for_good(UNUSED void **state)
{
    struct gmd_model_options options = gmd_model_daemon_options();
    options.max_ended = 1;
    restart(options);

    join(1, "a");
    assert_int_equal(try_snapshot(ON_A, GIB, 7 * GIB, stage.now_ns), 0);
    expect_peak(7 * GIB, "PID 101: the process's records have a gap");
    leave(1);
    join(2, "a");
    leave(2);
    assert_null(gmd_model_find(stage.model, 1));
    expect_peak(7 * GIB, "PID 101");
}

static unsigned n_endings;

static void count_ending(UNUSED void *context, const struct gmd_job *job)
{
    assert_int_equal(job->id, 1);
    assert_int_not_equal(job->end_ns, 0);
    n_endings++;
}

static void test_a_job_outlives_its_processes_and_a_later_step_revives_it(UNUSED void **state)
{
    struct gmd_model_options options = gmd_model_daemon_options();
    options.max_ended = 1;
    options.on_job_ended = count_ending;
    restart(options);

    for (uint32_t key = 1; key <= 3; key++) {
        join(key, "a");
        change(key, (4 - key) * GIB);
        leave(key);
        assert_int_equal(n_endings, key);
    }
    expect_peak(3 * GIB, NULL);
    assert_int_equal(number("/jobs/0/n_processes"), 3);
    assert_int_equal(number("/jobs/0/allocated_bytes"), 0);
    pass(3600);
    assert_int_equal(stage.model->jobs.n, 0);
}

static void test_another_users_run_of_the_same_name_is_another_job(UNUSED void **state)
{
    join(1, "a/secret");
    change(1, GIB);
    stage.uid = OWNER + 1;
    join(2, "a/secret");
    assert_int_equal(try_snapshot(ON_A, 50 * GIB, 50 * GIB, stage.now_ns), 0);
    expect_peak(GIB, NULL);
    assert_int_equal(length("/jobs"), 2);
    assert_string_equal(text("/jobs/0/job"), "run:a");
}

static void test_a_flood_shortens_the_window_and_keeps_the_peak(UNUSED void **state)
{
    stage.records = false;
    join(1, "a");
    join(2, "a");
    change(2, GIB);
    for (int i = 0; i < 150000; i++) {
        change(1, i == 777 ? GIB : MIB);
        change(1, i == 777 ? -GIB : -MIB);
    }
    assert_in_range(gmd_model_used_bytes(stage.model), 0, 6 * MIB);
    expect_peak(2 * GIB, NULL);
}

static void test_a_member_that_does_not_answer_leaves_the_peak_open(UNUSED void **state)
{
    join(1, "a");
    join(2, "a");
    change(1, 3 * GIB);
    change(2, 2 * GIB);
    change(2, -2 * GIB);
    gmd_model_set_late(stage.model, 1, true);
    expect_peak(3 * GIB, "not merged yet");

    gmd_model_set_late(stage.model, 1, false);
    stage.key = 1;
    send_sample(gpu_sample(3 * GIB, 0), stage.now_ns);
    expect_peak(5 * GIB, NULL);
}

static void test_an_exit_that_misses_the_window_is_marked(UNUSED void **state)
{
    join(1, "a");
    join(2, "a");
    change(1, 3 * GIB);
    uint64_t exit_ns = stage.now_ns++;
    change(2, 2 * GIB);
    pass(3);
    stage.key = 1;
    play(REPORT(GOODBYE, .goodbye = MESSAGE(Goodbye, goodbye, .time_ns = exit_ns)));
    end();
    expect_peak(5 * GIB, "too late");
}

static void test_busy_members_are_merged_without_filling_the_window(UNUSED void **state)
{
    stage.records = false;
    join(1, "a");
    join(2, "a");
    for (uint32_t i = 0; i < 40000; i++) {
        change(1 + i % 2, GIB);
        change(1 + i % 2, -GIB);
    }
    assert_in_range(stage.model->queue_bytes, 1, MIB / 16);
    expect_peak(GIB, NULL);
}

static void test_a_lone_process_keeps_its_peak_when_it_takes_a_second_gpu(UNUSED void **state)
{
    struct gmd_job_view view;

    start(1);
    uint32_t first = site_in("first");
    allocate(first, 3 * GIB);
    release(first, 2 * GIB);
    uint32_t second = define_site(2, GMD__KIND__KIND_ALLOCATION, 0);
    allocate(second, GIB);
    expect_peak(3 * GIB, NULL);
    assert_int_equal(gmd_job_measure(stage.model->jobs.items[0], stage.now_ns, GMD_SECOND, &view),
                     0);
    assert_int_equal(view.total.recent_allocated_bytes, 3 * GIB);

    allocate(second, 2 * GIB);
    expect_peak(4 * GIB, NULL);
}

static void test_a_job_starts_with_its_tracing_though_nvml_listed_it_first(UNUSED void **state)
{
    identify(1, "app");
    NVML({1, GIB});
    pass(5);
    Gmd__Hello message = hello();
    play(REPORT(HELLO, .hello = &message));
    define_gpus();

    ask(QUERY(PS, .all = true));
    double start_time = seconds("/processes/0/start_time");
    ask(QUERY(JOBS, .all = true));
    assert_true(seconds("/jobs/0/start_time") == start_time);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STAGED(test_a_free_that_comes_after_a_later_allocation_makes_no_peak),
        STAGED(test_a_suspended_member_adds_nothing_to_the_peak),
        STAGED(test_a_member_killed_while_suspended_adds_nothing_to_the_peak),
        STAGED(test_a_record_that_misses_the_window_is_marked),
        STAGED(test_a_daemon_that_was_held_up_still_merges_in_order),
        STAGED(test_memory_left_at_exit_goes_with_the_goodbye),
        STAGED(test_each_gpu_has_its_own_peak),
        STAGED(test_a_gap_makes_the_peak_inexact_for_good),
        STAGED(test_a_job_outlives_its_processes_and_a_later_step_revives_it),
        STAGED(test_another_users_run_of_the_same_name_is_another_job),
        STAGED(test_a_flood_shortens_the_window_and_keeps_the_peak),
        STAGED(test_a_member_that_does_not_answer_leaves_the_peak_open),
        STAGED(test_an_exit_that_misses_the_window_is_marked),
        STAGED(test_busy_members_are_merged_without_filling_the_window),
        STAGED(test_a_lone_process_keeps_its_peak_when_it_takes_a_second_gpu),
        STAGED(test_a_job_starts_with_its_tracing_though_nvml_listed_it_first),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
