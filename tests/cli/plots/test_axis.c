#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "cli/plot/axis.h"

static void expect_distinct_labels(const struct gmd_axis *axis)
{
    for (size_t i = 1; i < axis->n_ticks; i++)
        assert_string_not_equal(gmd_axis_label(axis, i - 1).text, gmd_axis_label(axis, i).text);
}

static void test_bytes_of_any_size_are_covered_in_few_steps(void **state)
{
    (void)state;
    for (uint64_t bytes = 1; bytes < UINT64_C(1) << 56; bytes += bytes / 7 + 1) {
        struct gmd_axis axis = gmd_axis_of_bytes((double)bytes, 5);
        assert_in_range(axis.n_ticks, 2, 6);
        assert_true(gmd_axis_tick(&axis, axis.n_ticks - 1) >= (double)bytes);
        expect_distinct_labels(&axis);
    }
}

static void test_any_stretch_of_time_gets_ticks_inside_it(void **state)
{
    (void)state;
    for (uint64_t us = 1; us < UINT64_C(1) << 44; us += us / 7 + 1)
        for (int late = 0; late < 2; late++) {
            double from = late * 3600.0;
            double to = from + (double)us / 1e6;
            struct gmd_axis axis = gmd_axis_of_seconds(from, to, 10);
            assert_in_range(axis.n_ticks, 3, 11);
            assert_true(gmd_axis_tick(&axis, axis.n_ticks - 1) <= to + 1e-8);
            expect_distinct_labels(&axis);
        }
}

static void test_labels_carry_their_unit(void **state)
{
    (void)state;
    struct gmd_axis axis = gmd_axis_of_bytes(2.2 * (1 << 30), 5);
    assert_string_equal(gmd_axis_label(&axis, 3).text, "1.5 GiB");
    axis = gmd_axis_of_seconds(0, 0.18, 10);
    assert_string_equal(gmd_axis_label(&axis, 1).text, "20 ms");
    axis = gmd_axis_of_seconds(0, 7 * 86400, 10);
    assert_string_equal(gmd_axis_label(&axis, 7).text, "7 d");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_bytes_of_any_size_are_covered_in_few_steps),
        cmocka_unit_test(test_any_stretch_of_time_gets_ticks_inside_it),
        cmocka_unit_test(test_labels_carry_their_unit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
