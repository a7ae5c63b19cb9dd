#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <errno.h>

#include "common/modes.h"

static void test_a_mode_is_known_in_any_case(void **state)
{
    (void)state;
    assert_int_equal(gmd_parse_kernel_mode("Sampled"), GMD_KERNELS_SAMPLED);
    assert_int_equal(gmd_parse_kernel_mode("YES"), GMD_KERNELS_ON);
    assert_int_equal(gmd_parse_kernel_mode("0"), GMD_KERNELS_OFF);
    assert_int_equal(gmd_parse_hooks_choice("AUTO"), GMD_HOOKS_AUTO);
    assert_int_equal(gmd_parse_hooks_choice("direct"), GMD_HOOKS_DIRECT);
    assert_int_equal(gmd_parse_hooks_choice("Cupti"), GMD_HOOKS_CUPTI);
}

static void test_no_value_is_told_from_a_bad_one(void **state)
{
    (void)state;
    assert_int_equal(gmd_parse_kernel_mode(NULL), -ENOENT);
    assert_int_equal(gmd_parse_kernel_mode("auto"), -EINVAL);
    assert_int_equal(gmd_parse_hooks_choice(""), -ENOENT);
    assert_int_equal(gmd_parse_hooks_choice("on"), -EINVAL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_mode_is_known_in_any_case),
        cmocka_unit_test(test_no_value_is_told_from_a_bad_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
