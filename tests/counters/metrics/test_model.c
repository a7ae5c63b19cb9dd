#include <math.h>

#include "tests/model/stage.h"

#define KERNEL GMD__WORK_TYPE__WORK_TYPE_KERNEL

#define METRIC(number, metric_name, how)                                                           \
    DEFINITION(METRIC, .id = (number),                                                             \
               .metric =                                                                           \
                   MESSAGE(Metric, metric, .name = (metric_name), .unit = "", .rollup = (how)))

static void start_counting(void)
{
    start(1);
    play(METRIC(1, "flops", GMD__ROLLUP__ROLLUP_SUM));
    play(METRIC(2, "hits", GMD__ROLLUP__ROLLUP_RATIO));
    play(METRIC(3, "most", GMD__ROLLUP__ROLLUP_MAX));
}

static int try_measure(uint32_t work, uint64_t place, double flops, double hits, double requests)
{
    uint32_t one[] = {1};
    return try_event(
        REPORT(COUNTERS,
               .counters = MESSAGE(CounterBatch, counter_batch, 1, &work, 1, &place, 1,
                                   &stage.now_ns, 1, one, 1, one, 1, one, 1, one, 1, one, 1, one, 3,
                                   (double[]){flops, hits, flops}, 3, (double[]){1, requests, 1})));
}

static void measure(uint32_t work, uint64_t place, double flops, double hits, double requests)
{
    assert_int_equal(try_measure(work, place, flops, hits, requests), 0);
}

static void say_status(uint64_t n_measured, char *problem)
{
    play(REPORT(COUNTER_STATUS,
                .counter_status = MESSAGE(CounterStatus, counter_status, .n_passes = 2,
                                          .n_measured = n_measured, .problem = problem)));
}

static double real(const char *pointer)
{
    assert_non_null(at(pointer));
    return json_object_get_double(at(pointer));
}

static void keep_few_launches(void)
{
    struct gmd_model_options options = gmd_model_daemon_options();
    options.history_points = 16;
    restart(options);
}

static void test_namesakes_are_summed_and_their_ratios_weighted(void **state UNUSED)
{
    start_counting();
    measure(define_work(KERNEL, 1, "k", 0), 0, 100, 10, 10);
    measure(define_work(KERNEL, 2, "k", 0), 1, 50, 0, 30);
    measure(1, 2, 0, 0, 0);
    launch(define_work(KERNEL, 1, "other", 0), 5);
    say_status(3, "");

    ask(QUERY(KERNELS, .per_launch = true));
    assert_true(flag("/counters/complete"));
    assert_int_equal(number("/counters/passes"), 2);
    assert_int_equal(json_object_object_length(at("/kernels/0/metrics")), 0);
    assert_int_equal(number("/kernels/1/count"), 3);
    assert_int_equal(number("/kernels/1/n_bad_times"), 3);
    assert_int_equal(number("/kernels/1/metrics/flops"), 150);
    assert_true(real("/kernels/1/metrics/hits") == 0.25);
    assert_int_equal(number("/kernels/1/metrics/most"), 100);
    assert_int_equal(number("/launches/1/metrics/flops"), 50);
    assert_null(at("/launches/2/metrics/hits"));

    Gmd__Selector *selector = by_pid(0);
    selector->gpu = GPU_B;
    ask(QUERY(KERNELS, .selector = selector, .per_launch = true));
    assert_int_equal(number("/counters/n_measured"), 1);
    assert_int_equal(number("/kernels/0/metrics/flops"), 50);
    assert_int_equal(length("/launches"), 1);
}

static void test_an_unknown_value_makes_its_total_unknown(void **state UNUSED)
{
    start_counting();
    measure(define_work(KERNEL, 1, "k", 0), 0, 7, 1, 1);
    measure(1, 1, NAN, 1, -1);
    ask(QUERY(KERNELS));
    assert_null(at("/kernels/0/metrics/flops"));
    assert_null(at("/kernels/0/metrics/hits"));
    assert_null(at("/kernels/0/metrics/most"));
}

static void test_old_launches_go_and_the_totals_stay_exact(void **state UNUSED)
{
    keep_few_launches();
    start_counting();
    uint32_t work = define_work(KERNEL, 1, "k", 0);
    uint64_t used_bytes = 0;
    for (uint64_t i = 0; i < 2000; i++) {
        measure(work, i, 3, 1, 2);
        used_bytes = i == 100 ? gmd_model_used_bytes(stage.model) : used_bytes;
    }
    assert_int_equal(gmd_model_used_bytes(stage.model), used_bytes);

    ask(QUERY(KERNELS, .per_launch = true));
    assert_true(flag("/counters/complete"));
    assert_int_equal(number("/kernels/0/metrics/flops"), 6000);
    assert_int_equal(number("/n_launches_omitted") + length("/launches"), 2000);
    assert_int_equal(number("/launches/0/launch"), number("/n_launches_omitted"));
}

static void test_long_names_shorten_the_list_and_do_not_fail_the_answer(void **state UNUSED)
{
    static char name[8192];

    memset(name, 'k', sizeof(name) - 1);
    start_counting();
    uint32_t work = define_work(KERNEL, 1, name, 0);
    for (uint64_t i = 0; i < 5000; i++)
        measure(work, i, 1, 1, 1);

    ask(QUERY(KERNELS, .per_launch = true));
    assert_in_range(length("/launches"), 500, 1024);
    assert_int_equal(number("/n_launches_omitted") + length("/launches"), 5000);
    assert_int_equal(number("/launches/0/launch"), number("/n_launches_omitted"));
}

static void test_a_full_quota_loses_counters_and_not_the_process(void **state UNUSED)
{
    struct gmd_model_options options = gmd_model_daemon_options();
    options.max_user_bytes = 96 * GMD_KIB;
    restart(options);
    start_counting();
    for (int i = 0; i < 256; i++)
        define_work(KERNEL, 1, "k", 0);
    for (uint32_t i = 0; i < 2000; i++)
        measure(1, i, 1, 1, 1);
    for (uint32_t work = 2; work <= 256; work++)
        measure(work, work, 1, 1, 1);

    assert_true(gmd_model_used_bytes(stage.model) <= options.max_user_bytes);
    ask(QUERY(KERNELS));
    assert_false(flag("/counters/complete"));
    assert_int_equal(number("/kernels/0/metrics/flops"), number("/counters/n_measured"));
    ask(QUERY(SHOW));
    assert_true(flag("/complete"));
}

static void test_losses_and_problems_are_told(void **state UNUSED)
{
    start(1);
    ask(QUERY(KERNELS));
    assert_null(at("/counters"));
    say_status(1, "");
    ask(QUERY(KERNELS));
    assert_non_null(strstr(text("/counters/incomplete_reason"), "never reached"));
    say_status(0, "no permission");
    ask(QUERY(KERNELS));
    assert_string_equal(text("/counters/incomplete_reason"), "no permission");

    stage.viewer = (struct gmd_viewer){.uid = OWNER + 1};
    assert_int_equal(try_ask(QUERY(KERNELS, .selector = by_pid(PID_BASE + 1))), -EACCES);
}

static void answer_since(const struct gmd_kernel_mark *mark)
{
    stage.text.size_bytes = 0;
    assert_int_equal(gmd_model_answer_kernels_since(stage.model, mark, &stage.text, &stage.error),
                     0);
    take_answer();
}

static void test_a_window_has_only_its_own_launches(void **state UNUSED)
{
    struct gmd_kernel_mark *mark;

    keep_few_launches();
    start_counting();
    measure(define_work(KERNEL, 1, "k", 0), 0, 900, 1, 1);
    assert_int_equal(gmd_model_mark_kernels(stage.model, 1, &mark), 0);
    gmd_kernel_mark_list_launches(mark, true);
    measure(1, 1, 5, 1, 4);
    answer_since(mark);
    assert_true(flag("/counters/complete"));
    assert_int_equal(number("/kernels/0/metrics/most"), 5);
    assert_true(real("/kernels/0/metrics/hits") == 0.25);
    assert_int_equal(length("/launches"), 1);

    for (int i = 0; i < 100; i++)
        measure(1, 2, 1, 1, 1);
    answer_since(mark);
    assert_false(flag("/counters/complete"));
    gmd_kernel_mark_free(mark);
}

static void test_bad_counters_are_refused(void **state UNUSED)
{
    start(1);
    uint32_t work = define_work(KERNEL, 1, "k", 0);
    assert_int_equal(try_measure(work, 0, 1, 1, 1), -EBADMSG);
    assert_int_equal(try_event(METRIC(1, "a\"b", 0)), -EBADMSG);
    assert_int_equal(try_event(METRIC(1, "a", 9)), -EBADMSG);
    play(METRIC(1, "a", 0));
    assert_int_equal(try_event(METRIC(2, "a", 0)), -EBADMSG);
    assert_int_equal(try_measure(work, 0, 1, 1, 1), -EBADMSG);
    play(METRIC(2, "b", 0));
    play(METRIC(3, "c", 0));
    assert_int_equal(try_measure(work + 1, 0, 1, 1, 1), -EBADMSG);
    measure(work, 0, 1, 1, 1);
    assert_int_equal(try_event(METRIC(4, "d", 0)), -EBADMSG);
    play(METRIC(3, "c", 0));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STAGED(test_namesakes_are_summed_and_their_ratios_weighted),
        STAGED(test_an_unknown_value_makes_its_total_unknown),
        STAGED(test_old_launches_go_and_the_totals_stay_exact),
        STAGED(test_long_names_shorten_the_list_and_do_not_fail_the_answer),
        STAGED(test_a_full_quota_loses_counters_and_not_the_process),
        STAGED(test_losses_and_problems_are_told),
        STAGED(test_a_window_has_only_its_own_launches),
        STAGED(test_bad_counters_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
