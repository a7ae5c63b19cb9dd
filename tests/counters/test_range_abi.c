/* Our declarations of the range profiler's parameters are NVIDIA's, field for field. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <cupti_range_profiler.h>
#include <cupti_target.h>

#include "counters/collector/cupti_abi.h"

#define FIELD(ours, our_field, theirs, their_field)                                                \
    assert_int_equal(offsetof(struct gmd_range_##ours, our_field), offsetof(theirs, their_field)); \
    assert_int_equal(sizeof(((struct gmd_range_##ours *)0)->our_field),                            \
                     sizeof(((theirs *)0)->their_field))
#define RANGE(ours, our_field, theirs, their_field)                                                \
    FIELD(ours, our_field, CUpti_RangeProfiler_##theirs##_Params, their_field)

/* NOLINTBEGIN(bugprone-sizeof-expression): some of the fields are pointers. */
static void test_the_setup_calls_match(void **state)
{
    (void)state;
    assert_int_equal(sizeof(struct gmd_range_head), CUpti_Profiler_Initialize_Params_STRUCT_SIZE);
    FIELD(chip, device, CUpti_Device_GetChipName_Params, deviceIndex);
    FIELD(chip, name, CUpti_Device_GetChipName_Params, pChipName);
    FIELD(availability, context, CUpti_Profiler_GetCounterAvailability_Params, ctx);
    FIELD(availability, image_bytes, CUpti_Profiler_GetCounterAvailability_Params,
          counterAvailabilityImageSize);
    FIELD(availability, image, CUpti_Profiler_GetCounterAvailability_Params,
          pCounterAvailabilityImage);
    RANGE(enable, context, Enable, ctx);
    RANGE(enable, profiler, Enable, pRangeProfilerObject);
    RANGE(plain, profiler, Disable, pRangeProfilerObject);
    RANGE(size, profiler, GetCounterDataSize, pRangeProfilerObject);
    RANGE(size, metrics, GetCounterDataSize, pMetricNames);
    RANGE(size, n_metrics, GetCounterDataSize, numMetrics);
    RANGE(size, max_ranges, GetCounterDataSize, maxNumOfRanges);
    RANGE(size, max_nodes, GetCounterDataSize, maxNumRangeTreeNodes);
    RANGE(size, image_bytes, GetCounterDataSize, counterDataSize);
}

static void test_the_configuration_matches(void **state)
{
    (void)state;
    assert_int_equal(GMD_RANGE_AUTO, CUPTI_AutoRange);
    assert_int_equal(GMD_REPLAY_KERNEL, CUPTI_KernelReplay);
    assert_int_equal(GMD_ATTRIBUTE_MPS_ENABLED, CU_DEVICE_ATTRIBUTE_MPS_ENABLED);
    RANGE(config, profiler, SetConfig, pRangeProfilerObject);
    RANGE(config, config_bytes, SetConfig, configSize);
    RANGE(config, config, SetConfig, pConfig);
    RANGE(config, image_bytes, SetConfig, counterDataImageSize);
    RANGE(config, image, SetConfig, pCounterDataImage);
    RANGE(config, range_mode, SetConfig, range);
    RANGE(config, replay_mode, SetConfig, replayMode);
    RANGE(config, max_ranges_per_pass, SetConfig, maxRangesPerPass);
    RANGE(config, n_levels, SetConfig, numNestingLevels);
    RANGE(config, min_level, SetConfig, minNestingLevel);
    RANGE(config, pass, SetConfig, passIndex);
    RANGE(config, level, SetConfig, targetNestingLevel);
}

static void test_the_calls_around_a_launch_match(void **state)
{
    (void)state;
    RANGE(plain, profiler, Start, pRangeProfilerObject);
    RANGE(stop, profiler, Stop, pRangeProfilerObject);
    RANGE(stop, has_all_passes, Stop, isAllPassSubmitted);
    RANGE(decode, profiler, DecodeData, pRangeProfilerObject);
    RANGE(decode, n_dropped, DecodeData, numOfRangeDropped);
    RANGE(count, image, GetCounterDataInfo, pCounterDataImage);
    RANGE(count, image_bytes, GetCounterDataInfo, counterDataImageSize);
    RANGE(count, n_ranges, GetCounterDataInfo, numTotalRanges);
    RANGE(clear, profiler, CounterDataImage_Initialize, pRangeProfilerObject);
    RANGE(clear, image_bytes, CounterDataImage_Initialize, counterDataSize);
    RANGE(clear, image, CounterDataImage_Initialize, pCounterData);
}
/* NOLINTEND(bugprone-sizeof-expression) */

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_setup_calls_match),
        cmocka_unit_test(test_the_configuration_matches),
        cmocka_unit_test(test_the_calls_around_a_launch_match),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
