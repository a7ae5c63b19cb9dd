#include "tests/model/stage.h"

#define KERNEL GMD__WORK_TYPE__WORK_TYPE_KERNEL
#define ON GMD__KERNEL_STATE__KERNEL_STATE_ON

static void test_kernels_are_summed_by_name_and_bad_times_only_counted(void **state UNUSED)
{
    start(1);
    launch(define_work(KERNEL, 1, "short", 0), 5);
    uint32_t on_a = define_work(KERNEL, 1, "long", 0);
    launch(on_a, 100);
    launch(on_a, 0);
    launch(define_work(KERNEL, 2, "long", 0), 300);
    launch(define_work(GMD__WORK_TYPE__WORK_TYPE_COPY, 1, "HtoD", 0), 9);

    ask(QUERY(KERNELS));
    assert_true(flag("/complete"));
    assert_int_equal(length("/kernels"), 2);
    assert_string_equal(text("/kernels/0/name"), "long");
    assert_int_equal(number("/kernels/0/count"), 3);
    assert_int_equal(number("/kernels/0/n_bad_times"), 1);
    assert_int_equal(number("/kernels/0/total_ns"), 400);
    assert_int_equal(number("/kernels/0/min_ns"), 100);
    assert_int_equal(number("/kernels/0/max_ns"), 300);
    assert_int_equal(number("/kernels/0/grid/0"), 8);
    assert_int_equal(number("/copies/0/bytes"), 64);

    Gmd__Selector *selector = by_pid(0);
    selector->gpu = GPU_B;
    ask(QUERY(KERNELS, .selector = selector));
    assert_int_equal(number("/kernels/0/count"), 1);
}

static void test_any_loss_of_kernel_records_is_marked_for_good(void **state UNUSED)
{
    Gmd__Event *losses[] = {
        STATUS(.kernel_state = GMD__KERNEL_STATE__KERNEL_STATE_OFF),
        STATUS(.kernel_state = GMD__KERNEL_STATE__KERNEL_STATE_PAUSED),
        STATUS(.kernel_state = ON, .activity_records_made = 1, .activity_records_dropped = 1),
        STATUS(.kernel_state = ON),
    };
    losses[3]->report->status->kernels_incomplete_reason = "CUPTI cannot count what it dropped";

    for (uint32_t i = 0; i < GMD_COUNT(losses); i++) {
        start(i + 1);
        play(losses[i]);
        play(STATUS(.kernel_state = ON));
        ask(QUERY(SHOW, .selector = by_pid(PID_BASE + i + 1)));
        assert_false(flag("/kernels_complete"));
        assert_true(flag("/complete"));
    }
}

static void test_kernel_records_take_no_memory(void **state UNUSED)
{
    start(1);
    uint32_t work = define_work(KERNEL, 1, "k", 0);
    uint64_t used_bytes = gmd_model_used_bytes(stage.model);
    for (int i = 0; i < 20000; i++)
        launch(work, 1);
    assert_int_equal(gmd_model_used_bytes(stage.model), used_bytes);
}

static void answer_since(const struct gmd_kernel_mark *mark)
{
    assert_int_equal(try_ask_since(mark), 0);
}

static void test_a_window_counts_only_its_own_launches(void **state UNUSED)
{
    struct gmd_kernel_mark *mark;

    start(1);
    uint32_t work = define_work(KERNEL, 1, "k", 0);
    launch(work, 1);
    launch(define_work(KERNEL, 1, "before", 0), 1);
    play(STATUS(.activity_records_made = 2));
    assert_int_equal(gmd_model_mark_kernels(stage.model, 1, &mark), 0);
    answer_since(mark);
    assert_false(flag("/complete"));

    play(STATUS(.kernel_state = ON, .activity_records_made = 2));
    launch(work, 20);
    launch(work, 30);
    play(STATUS(.activity_records_made = 4));
    answer_since(mark);
    assert_true(flag("/complete"));
    assert_int_equal(length("/kernels"), 1);
    assert_int_equal(number("/kernels/0/total_ns"), 50);
    assert_int_equal(number("/kernels/0/max_ns"), 30);
    assert_null(at("/kernels/0/min_ns"));

    play(STATUS(.activity_records_made = 5, .activity_records_dropped = 1));
    answer_since(mark);
    assert_false(flag("/complete"));
    gmd_kernel_mark_free(mark);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STAGED(test_kernels_are_summed_by_name_and_bad_times_only_counted),
        STAGED(test_any_loss_of_kernel_records_is_marked_for_good),
        STAGED(test_kernel_records_take_no_memory),
        STAGED(test_a_window_counts_only_its_own_launches),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
