#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <stdlib.h>

#include "common/common.h"
#include "daemon/nvml/holders.h"

static void test_each_byte_counts_once(void **state)
{
    (void)state;
    struct gmd_nvml_process lists[] = {
        {.pid = 7, .used_bytes = 100},
        {.pid = 5, .used_bytes = GMD_NVML_NOT_AVAILABLE},
        {.pid = 9, .used_bytes = 30, .gpu_instance = 1},
        {.pid = 9, .used_bytes = 40, .gpu_instance = 2},
        {.pid = 0, .used_bytes = 2},
        {.pid = 0, .used_bytes = 1},
        {.pid = 6, .used_bytes = GMD_NVML_NOT_AVAILABLE},
        /* The MPS list. */
        {.pid = 7, .used_bytes = 100},
        {.pid = 6, .used_bytes = 60},
        {.pid = 9, .used_bytes = 30, .gpu_instance = 1},
    };
    static const int64_t expected[][2] = {{0, 2}, {0, 1}, {5, -1}, {6, 60}, {7, 100}, {9, 70}};

    Gmd__GpuReading gpu = GMD__GPU_READING__INIT;
    assert_int_equal(gmd_holders_merge(&gpu, lists, GMD_COUNT(lists), 7), 0);
    assert_int_equal(gpu.n_holders, GMD_COUNT(expected));
    for (size_t i = 0; i < gpu.n_holders; i++) {
        assert_int_equal(gpu.holders[i]->pid, expected[i][0]);
        assert_int_equal(gpu.holders[i]->bytes, expected[i][1]);
        assert_int_equal(gpu.holders[i]->is_mps_client, expected[i][0] > 5);
    }
    free(gpu.holders);
}

static void test_one_unknown_instance_makes_the_sum_unknown(void **state)
{
    (void)state;
    struct gmd_nvml_process lists[] = {
        {.pid = 9, .used_bytes = 30, .gpu_instance = 1},
        {.pid = 9, .used_bytes = GMD_NVML_NOT_AVAILABLE, .gpu_instance = 2},
    };
    Gmd__GpuReading gpu = GMD__GPU_READING__INIT;
    assert_int_equal(gmd_holders_merge(&gpu, lists, GMD_COUNT(lists), 2), 0);
    assert_int_equal(gpu.holders[0]->bytes, -1);
    free(gpu.holders);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_each_byte_counts_once),
        cmocka_unit_test(test_one_unknown_instance_makes_the_sum_unknown),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
