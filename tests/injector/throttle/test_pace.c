/* Launches that the controller could hold for much too long. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "common/clock.h"
#include "injector/throttle/pace.h"

enum {
    KERNEL = 1,
    GRAPH,
    COPY
};

static struct gmd_pace pace;
static uint64_t now_ns;
static uint32_t last_id;

static int start_at_half(void **state)
{
    (void)state;
    now_ns = 1000 * GMD_SECOND;
    gmd_pace_init(&pace);
    gmd_pace_set_share(&pace, GMD_PACE_WHOLE / 2, now_ns);
    return 0;
}

static int finish(void **state)
{
    (void)state;
    gmd_pace_deinit(&pace);
    return 0;
}

static void pass(uint64_t duration_ns)
{
    now_ns += duration_ns;
    gmd_pace_tick(&pace, true, now_ns);
}

static uint32_t launch(uint64_t kind)
{
    while (gmd_pace_wait_ns(&pace, now_ns) > 0)
        pass(GMD_MS);
    gmd_pace_launch(&pace, &(struct gmd_pace_launch){++last_id, kind, kind == GRAPH}, now_ns);
    return last_id;
}

static void run(uint32_t id, uint64_t kind, uint64_t duration_ns)
{
    struct gmd_gpu_work work = {
        .launch = id, .kind = kind, .start_ns = now_ns, .end_ns = now_ns + duration_ns};
    gmd_pace_record(&pace, &work, work.end_ns);
    pass(duration_ns);
}

static unsigned count_steps_with_an_empty_graph(uint64_t duration_ns)
{
    unsigned n_steps = 0;

    for (uint64_t end_ns = now_ns + duration_ns; now_ns < end_ns; n_steps++) {
        launch(GRAPH);
        run(launch(KERNEL), KERNEL, GMD_MS);
    }
    return n_steps;
}

static void test_a_graph_that_leaves_no_records_is_free(void **state)
{
    (void)state;
    count_steps_with_an_empty_graph(5 * GMD_SECOND);
    assert_in_range(count_steps_with_an_empty_graph(10 * GMD_SECOND), 4700, 5300);

    launch(GRAPH);
    pass(500 * GMD_MS);
    assert_int_equal(gmd_pace_wait_ns(&pace, now_ns), 0);
}

static void test_a_slow_graph_that_was_overtaken_is_still_learnt(void **state)
{
    (void)state;
    uint32_t id = launch(GRAPH);
    run(launch(KERNEL), KERNEL, GMD_MS);
    pass(2 * GMD_SECOND);
    run(id, GRAPH, 2 * GMD_SECOND);
    pass(10 * GMD_SECOND);

    launch(GRAPH);
    assert_in_range(gmd_pace_wait_ns(&pace, now_ns), 3900 * GMD_MS, 4100 * GMD_MS);
}

/* They are charged and never held, so the debt would grow for as long as they go on. */
static void test_another_threads_copies_do_not_hold_a_launch_for_ever(void **state)
{
    (void)state;
    for (int round = 0; round < 2; round++) {
        uint64_t start_ns = now_ns;
        do
            run(++last_id, COPY, 100 * GMD_MS);
        while (gmd_pace_wait_ns(&pace, now_ns) > 0 && now_ns - start_ns < 100 * GMD_SECOND);
        assert_in_range(now_ns - start_ns, 29 * GMD_SECOND, 31 * GMD_SECOND);
        run(launch(KERNEL), KERNEL, GMD_MS);
    }
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, start_at_half, finish)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_a_graph_that_leaves_no_records_is_free),
        TEST(test_a_slow_graph_that_was_overtaken_is_still_learnt),
        TEST(test_another_threads_copies_do_not_hold_a_launch_for_ever),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
