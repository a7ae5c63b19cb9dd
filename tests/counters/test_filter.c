#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "common/common.h"
#include "counters/collector/filter.h"

static enum gmd_filter_verdict judge(const char *pattern, const char *symbol)
{
    struct gmd_filter filter;
    struct gmd_error error;

    assert_int_equal(gmd_filter_init(&filter, pattern, &error), 0);
    enum gmd_filter_verdict verdict = gmd_filter_judge(&filter, symbol);
    assert_int_equal(gmd_filter_judge(&filter, symbol), verdict);
    gmd_filter_deinit(&filter);
    return verdict;
}

static void test_a_pattern_matches_either_spelling_anywhere(void **state)
{
    (void)state;
    assert_int_equal(judge(NULL, "tick"), GMD_VERDICT_WANTED);
    assert_int_equal(judge("", "tick"), GMD_VERDICT_WANTED);
    assert_int_equal(judge("tock|ic", "tick"), GMD_VERDICT_WANTED);
    assert_int_equal(judge("^_Z5scale", "_Z5scaleIfEvi"), GMD_VERDICT_WANTED);
    assert_int_equal(judge("scale<float>", "_Z5scaleIfEvi"), GMD_VERDICT_WANTED);
    assert_int_equal(judge("scale<double>", "_Z5scaleIfEvi"), GMD_VERDICT_UNWANTED);
    assert_int_equal(judge("TICK", "tick"), GMD_VERDICT_UNWANTED);
    assert_int_equal(judge("x", "_Z"), GMD_VERDICT_UNWANTED);
}

static void test_collectives_are_known_by_name_even_if_asked_for(void **state)
{
    static const char *const collectives[] = {
        "_Z39ncclDevKernel_AllReduce_Sum_f32_RING_LL24ncclDevKernelArgsStorageILm4096EE",
        "_ZN4vllm26cross_device_reduce_1stageI6__halfLi2EEEvv",
        "oneShotAllReduceKernel",
        "two_shot_all_reduce_kernel",
    };
    (void)state;
    for (size_t i = 0; i < GMD_COUNT(collectives); i++)
        assert_int_equal(judge(".", collectives[i]), GMD_VERDICT_COLLECTIVE);
    assert_int_equal(judge("gemm", collectives[0]), GMD_VERDICT_UNWANTED_COLLECTIVE);
    assert_int_equal(judge(NULL, "small_reduce"), GMD_VERDICT_WANTED);
    assert_int_equal(judge(NULL, "SmallReduceKernel"), GMD_VERDICT_WANTED);
}

static void test_a_bad_pattern_is_named(void **state)
{
    struct gmd_filter filter;
    struct gmd_error error;

    (void)state;
    assert_int_equal(gmd_filter_init(&filter, "scale(", &error), -EINVAL);
    assert_non_null(strstr(error.message, "'scale('"));
    gmd_filter_deinit(&filter);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_pattern_matches_either_spelling_anywhere),
        cmocka_unit_test(test_collectives_are_known_by_name_even_if_asked_for),
        cmocka_unit_test(test_a_bad_pattern_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
