#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <nvml.h>

#include "common/nvml_abi.h"

#define SAME_FIELD(ours, our_field, theirs, their_field)                                           \
    assert_true(sizeof(ours) == sizeof(theirs) &&                                                  \
                offsetof(ours, our_field) == offsetof(theirs, their_field) &&                      \
                sizeof(((ours *)0)->our_field) == sizeof(((theirs *)0)->their_field))

static void test_structures_match_the_header(void **state)
{
    (void)state;
    SAME_FIELD(struct gmd_nvml_memory, total, nvmlMemory_t, total);
    SAME_FIELD(struct gmd_nvml_memory, free, nvmlMemory_t, free);
    SAME_FIELD(struct gmd_nvml_memory, used, nvmlMemory_t, used);
    SAME_FIELD(struct gmd_nvml_memory_v2, version, nvmlMemory_v2_t, version);
    SAME_FIELD(struct gmd_nvml_memory_v2, total, nvmlMemory_v2_t, total);
    SAME_FIELD(struct gmd_nvml_memory_v2, free, nvmlMemory_v2_t, free);
    SAME_FIELD(struct gmd_nvml_memory_v2, used, nvmlMemory_v2_t, used);
    SAME_FIELD(struct gmd_nvml_utilization, gpu, nvmlUtilization_t, gpu);
    SAME_FIELD(struct gmd_nvml_process, pid, nvmlProcessInfo_t, pid);
    SAME_FIELD(struct gmd_nvml_process, used_bytes, nvmlProcessInfo_t, usedGpuMemory);
    SAME_FIELD(struct gmd_nvml_process, gpu_instance, nvmlProcessInfo_t, gpuInstanceId);
    SAME_FIELD(struct gmd_nvml_process, compute_instance, nvmlProcessInfo_t, computeInstanceId);
}

static void test_constants_match_the_header(void **state)
{
    (void)state;
    assert_int_equal(sizeof(nvmlReturn_t), sizeof(int));
    assert_int_equal(GMD_NVML_SUCCESS, NVML_SUCCESS);
    assert_int_equal(GMD_NVML_ERROR_NOT_SUPPORTED, NVML_ERROR_NOT_SUPPORTED);
    assert_int_equal(GMD_NVML_ERROR_NO_PERMISSION, NVML_ERROR_NO_PERMISSION);
    assert_int_equal(GMD_NVML_ERROR_INSUFFICIENT_SIZE, NVML_ERROR_INSUFFICIENT_SIZE);
    assert_int_equal(GMD_NVML_ERROR_FUNCTION_NOT_FOUND, NVML_ERROR_FUNCTION_NOT_FOUND);
    assert_int_equal(GMD_NVML_NOT_AVAILABLE, (unsigned long long)NVML_VALUE_NOT_AVAILABLE);
    assert_int_equal(GMD_NVML_MEMORY_V2, nvmlMemory_v2);
    assert_int_equal(GMD_NVML_MIG_ENABLED, NVML_DEVICE_MIG_ENABLE);
    assert_int_equal(GMD_NVML_UUID_BYTES, NVML_DEVICE_UUID_V2_BUFFER_SIZE);
    assert_int_equal(GMD_NVML_NAME_BYTES, NVML_DEVICE_NAME_V2_BUFFER_SIZE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_structures_match_the_header),
        cmocka_unit_test(test_constants_match_the_header),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
