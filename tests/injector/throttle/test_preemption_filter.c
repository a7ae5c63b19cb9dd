/* Which long runs of a kernel are put down to a neighbour's time slices. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "common/clock.h"
#include "injector/throttle/preemption_filter.h"

#define SHORT_NS UINT64_C(32000)
#define LONG_NS GMD_MS
#define SLICE_NS (GMD_MS * 5 / 2)
#define N_STEPS 100

/*
 * Each step has a long kernel and a short one, and every other step holds up both. Returns the
 * most that the short one was charged.
 */
static uint64_t highest_charge(uint64_t long_wait_ns, uint64_t short_wait_ns, bool has_neighbour)
{
    struct gmd_preemption_filter filter;
    uint64_t highest_ns = 0;

    gmd_preemption_filter_init(&filter);
    for (uint64_t step = 0; step < N_STEPS; step++) {
        gmd_preemption_filter_own_ns(&filter, 1, LONG_NS + step % 2 * long_wait_ns, has_neighbour);
        uint64_t own_ns = gmd_preemption_filter_own_ns(
            &filter, 2, SHORT_NS + step % 2 * short_wait_ns, has_neighbour);
        highest_ns = own_ns > highest_ns ? own_ns : highest_ns;
    }
    gmd_preemption_filter_deinit(&filter);
    return highest_ns;
}

static void test_a_short_kernel_at_which_slices_keep_ending_is_not_charged_for_them(void **state)
{
    (void)state;
    assert_int_equal(highest_charge(SLICE_NS, SLICE_NS, true), SHORT_NS);
}

static void test_a_long_run_that_no_other_kernel_shares_is_charged(void **state)
{
    (void)state;
    assert_int_equal(highest_charge(0, SLICE_NS, true), SHORT_NS + SLICE_NS);
    assert_int_equal(highest_charge(SLICE_NS, 2 * SLICE_NS, true), SHORT_NS + 2 * SLICE_NS);
}

static void test_with_no_neighbour_all_is_charged(void **state)
{
    (void)state;
    assert_int_equal(highest_charge(SLICE_NS, SLICE_NS, false), SHORT_NS + SLICE_NS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_short_kernel_at_which_slices_keep_ending_is_not_charged_for_them),
        cmocka_unit_test(test_a_long_run_that_no_other_kernel_shares_is_charged),
        cmocka_unit_test(test_with_no_neighbour_all_is_charged),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
