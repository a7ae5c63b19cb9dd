/* Kernels that the hooks count, with no record from CUPTI. */
#include <stdio.h>

#include "tests/model/stage.h"

#define KERNEL GMD__WORK_TYPE__WORK_TYPE_KERNEL
#define ON GMD__KERNEL_STATE__KERNEL_STATE_ON
#define DIRECT GMD__HOOKS__HOOKS_DIRECT
#define SAMPLING(...) STATUS(.hooks = DIRECT, .counts_launches = true, __VA_ARGS__)

static void start_sampling(void)
{
    start(1);
    play(SAMPLING());
}

static Gmd__Event *totals(uint32_t work, uint64_t count, uint64_t n_timed, uint64_t estimated_ns)
{
    static uint64_t figures[5];
    static uint32_t numbers[3];
    static Gmd__LaunchTotals batch;
    static Gmd__Report report;
    static Gmd__Event event;

    memcpy(figures, (uint64_t[]){count, n_timed, estimated_ns, 7, 90}, sizeof(figures));
    memcpy(numbers, (uint32_t[]){work, 8, 1}, sizeof(numbers));
    uint32_t *one = &numbers[2];
    batch = *MESSAGE(LaunchTotals, launch_totals, 1, &numbers[0], 1, &figures[0], 1, &figures[1], 1,
                     &figures[2], 1, &figures[3], 1, &figures[4], 1, &numbers[1], 1, one, 1, one, 1,
                     one, 1, one, 1, one);
    report = *MESSAGE(Report, report, .body_case = GMD__REPORT__BODY_LAUNCHES, .launches = &batch);
    event = *EVENT(REPORT, .report = &report);
    return &event;
}

static uint32_t define(const char *name, Gmd__Work *work)
{
    play(DEFINITION(TEXT, .id = ++stage.n_texts, .text = (char *)name));
    work->gpu = 1;
    work->name = stage.n_texts;
    play(DEFINITION(WORK, .id = ++stage.n_works, .work = work));
    return stage.n_works;
}

static void test_totals_replace_and_are_never_added_to_records(void **state UNUSED)
{
    start_sampling();
    uint32_t work = define_work(KERNEL, 1, "k", 0);
    play(totals(work, 10, 2, 900));
    play(SAMPLING(.kernel_state = ON, .has_cupti = true));
    launch(work, 5);
    launch(define_work(GMD__WORK_TYPE__WORK_TYPE_COPY, 1, "HtoD", 0), 9);
    play(totals(work, 11, 3, 800));

    ask(QUERY(KERNELS));
    assert_true(flag("/complete"));
    assert_true(flag("/estimated"));
    assert_string_equal(text("/kernel_state"), "on");
    assert_null(at("/copies"));
    assert_int_equal(length("/kernels"), 1);
    assert_true(flag("/kernels/0/estimated"));
    assert_int_equal(number("/kernels/0/count"), 11);
    assert_int_equal(number("/kernels/0/n_timed"), 3);
    assert_int_equal(number("/kernels/0/total_ns"), 800);
    assert_int_equal(number("/kernels/0/min_ns"), 7);
    assert_int_equal(number("/kernels/0/grid/0"), 8);
    assert_null(at("/kernels/0/graph_kernels"));

    play(SAMPLING(.kernel_state = GMD__KERNEL_STATE__KERNEL_STATE_PAUSED,
                  .activity_records_made = 2));
    ask(QUERY(SHOW));
    assert_string_equal(text("/kernel_state"), "sampled");
    assert_true(flag("/kernels_complete"));
}

static void test_launches_that_were_never_timed_have_no_time(void **state UNUSED)
{
    start_sampling();
    play(DEFINITION(REGION, .id = 1, .region = MESSAGE(Region, region, .name = "solve")));
    play(totals(define("k", MESSAGE(Work, work, .region = 1)), 100, 4, 5000));
    play(totals(define("k", MESSAGE(Work, work)), 3, 0, 777));
    play(totals(define("rare", MESSAGE(Work, work)), 2, 0, 777));

    ask(QUERY(KERNELS, .by = GMD__GROUPING__GROUPING_REGION));
    assert_int_equal(number("/kernels/0/count"), 103);
    assert_int_equal(number("/kernels/0/n_bad_times"), 3);
    assert_int_equal(number("/kernels/0/total_ns"), 5000);
    assert_int_equal(number("/kernels/1/n_timed"), 0);
    assert_null(at("/kernels/1/total_ns"));
    assert_null(at("/kernels/1/min_ns"));
    assert_null(at("/kernels/1/max_ns"));
    assert_string_equal(text("/groups/0/name"), "solve");
    assert_true(flag("/groups/0/estimated"));
    assert_int_equal(number("/groups/0/total_ns"), 5000);
    assert_int_equal(number("/groups/1/count"), 5);
    assert_null(at("/groups/1/total_ns"));
}

static void test_a_graph_is_one_row_with_its_size(void **state UNUSED)
{
    start_sampling();
    play(totals(define("graph 1", MESSAGE(Work, work, .is_graph = true, .graph_kernels = 412)), 9,
                1, 90));
    play(totals(define("graph 2", MESSAGE(Work, work, .is_graph = true, .graph_kernels = -1)), 1, 1,
                9));

    ask(QUERY(KERNELS));
    assert_int_equal(number("/kernels/0/graph_kernels"), 412);
    assert_null(at("/kernels/0/grid"));
    assert_true(flag("/kernels/1/is_graph"));
    assert_null(at("/kernels/1/graph_kernels"));
}

static void test_bad_totals_are_refused_whole(void **state UNUSED)
{
    start_sampling();
    uint32_t work = define_work(KERNEL, 1, "k", 0);
    uint32_t copy = define_work(GMD__WORK_TYPE__WORK_TYPE_COPY, 1, "HtoD", 0);
    assert_int_equal(try_event(totals(0, 1, 0, 0)), -EBADMSG);
    assert_int_equal(try_event(totals(copy, 1, 0, 0)), -EBADMSG);
    assert_int_equal(try_event(totals(copy + 1, 1, 0, 0)), -EBADMSG);
    Gmd__Event *ragged = totals(work, 1, 0, 0);
    ragged->report->launches->n_block_z = 0;
    assert_int_equal(try_event(ragged), -EBADMSG);

    ask(QUERY(KERNELS));
    assert_false(flag("/complete"));
    assert_int_equal(length("/kernels"), 0);
}

static void test_a_reconnection_mends_the_counts_unless_launches_were_missed(void **state UNUSED)
{
    start_sampling();
    uint32_t work = define_work(KERNEL, 1, "k", 0);
    disconnect();
    ask(QUERY(KERNELS));
    assert_false(flag("/complete"));

    Gmd__Hello message = hello();
    play(REPORT(HELLO, .hello = &message));
    play(totals(work, 50, 1, 1));
    play(SAMPLING());
    ask(QUERY(KERNELS));
    assert_true(flag("/complete"));

    Gmd__Event *loss = SAMPLING();
    loss->report->status->launches_incomplete_reason = "a hook was displaced";
    play(loss);
    play(SAMPLING());
    ask(QUERY(KERNELS));
    assert_string_equal(text("/incomplete_reason"), "a hook was displaced");
}

static void test_a_dump_has_more_kernels_than_one_event(void **state UNUSED)
{
    char name[16];

    start_sampling();
    for (unsigned i = 1; i <= 2100; i++) {
        snprintf(name, sizeof(name), "k%u", i);
        play(totals(define_work(KERNEL, 1, name, 0), i, 1, i));
    }
    end();
    ask(QUERY(KERNELS));
    assert_int_equal(length("/kernels"), 2100);
    check_round_trip();
}

static size_t waste_after(uint64_t n_seconds)
{
    stage.now_ns += n_seconds * GMD_SECOND;
    ask(QUERY(SHOW));
    return length("/waste");
}

static void test_only_a_rising_count_is_activity(void **state UNUSED)
{
    start_sampling();
    uint32_t work = define_work(KERNEL, 1, "k", 0);
    allocate(site_in("a"), GIB);
    NVML({1, 2 * GIB}, {2, GIB});
    assert_int_equal(waste_after(500), 0);
    play(totals(work, 1, 0, 0));
    assert_int_equal(waste_after(500), 0);
    play(totals(work, 1, 1, 40));
    assert_int_equal(waste_after(200), 1);
    assert_string_equal(
        text("/waste/0/reason"),
        "memory has been held with no kernel launched for 11 min; copies are not seen");
    check_round_trip();

    Gmd__Event *loss = SAMPLING();
    loss->report->status->launches_incomplete_reason = "a hook was displaced";
    play(loss);
    assert_int_equal(waste_after(5000), 0);
}

static void test_what_raised_local_memory_may_be_a_graph(void **state UNUSED)
{
    start_sampling();
    define("graph 1", MESSAGE(Work, work, .is_graph = true, .graph_kernels = 2,
                              .local_bytes_per_thread = 8192));
    Gmd__GpuSample sample = gpu_sample(0, 0);
    sample.contexts[0]->stack_limit_bytes = 8192;
    send_sample(sample, 0);
    ask(QUERY(SHOW));
    assert_int_equal(number("/gpus/0/local_memory_kernel/graph_kernels"), 2);

    define_work(KERNEL, 1, "deep", 8192);
    ask(QUERY(SHOW));
    assert_string_equal(text("/gpus/0/local_memory_kernel/name"), "deep");
}

static void test_a_window_has_the_records_alone(void **state UNUSED)
{
    struct gmd_kernel_mark *early;
    struct gmd_kernel_mark *mark;

    start_sampling();
    uint32_t work = define_work(KERNEL, 1, "k", 0);
    assert_int_equal(gmd_model_mark_kernels(stage.model, 1, &early), 0);
    play(SAMPLING(.kernel_state = ON, .has_cupti = true));
    assert_int_equal(gmd_model_mark_kernels(stage.model, 1, &mark), 0);
    launch(work, 20);
    play(totals(work, 99, 1, 99));

    assert_int_equal(try_ask_since(mark), 0);
    assert_true(flag("/complete"));
    assert_false(flag("/kernels/0/estimated"));
    assert_int_equal(number("/kernels/0/count"), 1);
    assert_int_equal(number("/kernels/0/n_timed"), 1);
    assert_int_equal(length("/copies"), 0);
    assert_int_equal(try_ask_since(early), 0);
    assert_non_null(strstr(text("/incomplete_reason"), "after the window had begun"));
    gmd_kernel_mark_free(early);
    gmd_kernel_mark_free(mark);
}

static void test_a_window_without_cupti_has_the_counts_or_fails(void **state UNUSED)
{
    struct gmd_kernel_mark *mark;
    Gmd__Event *status = SAMPLING();

    start_sampling();
    uint32_t work = define_work(KERNEL, 1, "k", 0);
    play(totals(work, 90, 2, 9000));
    play(totals(define_work(KERNEL, 1, "before", 0), 1, 1, 1));
    assert_int_equal(gmd_model_mark_kernels(stage.model, 1, &mark), 0);
    status->report->status->cupti_problem = "none was found";
    play(status);
    play(totals(work, 100, 3, 5000));

    assert_int_equal(try_ask_since(mark), 0);
    assert_string_equal(text("/cupti_problem"), "none was found");
    assert_int_equal(length("/kernels"), 1);
    assert_int_equal(number("/kernels/0/count"), 10);
    assert_int_equal(number("/kernels/0/total_ns"), 500);
    assert_true(flag("/kernels/0/estimated"));
    assert_null(at("/kernels/0/max_ns"));

    status->report->status->counts_launches = false;
    play(status);
    assert_int_equal(try_ask_since(mark), -ENODATA);
    assert_non_null(strstr(stage.error.message, "none was found"));
    gmd_kernel_mark_free(mark);
}

static void test_the_hooks_are_unknown_until_the_injector_names_them(void **state UNUSED)
{
    start(1);
    ask(QUERY(SHOW));
    assert_null(at("/hooks"));
    assert_null(at("/has_cupti"));

    play(SAMPLING());
    ask(QUERY(SHOW));
    assert_string_equal(text("/hooks"), "direct");
    assert_false(flag("/has_cupti"));

    Gmd__Event *status = STATUS(.hooks = GMD__HOOKS__HOOKS_CUPTI, .has_cupti = true);
    status->report->status->hooks_reason = "no slot";
    play(status);
    ask(QUERY(SHOW));
    assert_string_equal(text("/hooks"), "cupti");
    assert_string_equal(text("/hooks_reason"), "no slot");
    assert_true(flag("/has_cupti"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STAGED(test_totals_replace_and_are_never_added_to_records),
        STAGED(test_launches_that_were_never_timed_have_no_time),
        STAGED(test_a_graph_is_one_row_with_its_size),
        STAGED(test_bad_totals_are_refused_whole),
        STAGED(test_a_reconnection_mends_the_counts_unless_launches_were_missed),
        STAGED(test_a_dump_has_more_kernels_than_one_event),
        STAGED(test_only_a_rising_count_is_activity),
        STAGED(test_what_raised_local_memory_may_be_a_graph),
        STAGED(test_a_window_has_the_records_alone),
        STAGED(test_a_window_without_cupti_has_the_counts_or_fails),
        STAGED(test_the_hooks_are_unknown_until_the_injector_names_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
