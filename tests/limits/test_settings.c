#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <errno.h>
#include <string.h>

#include "common/common.h"
#include "common/limit_settings.h"
#include "common/units.h"

#define CACHE "CUDA_DEVICE_MEMORY_SHARED_CACHE=/tmp/a"
#define READ(...)                                                                                  \
    gmd_limit_settings_read(&settings, (char *const[]){__VA_ARGS__, NULL}, true, error)

static struct gmd_limit_settings settings;
static char error[GMD_LIMIT_ERROR_BYTES];

static void test_zero_empty_and_unrelated_variables_set_nothing(void **state)
{
    (void)state;
    assert_int_equal(READ("GPUMEM_MEMORY_LIMIT=", "CUDA_DEVICE_MEMORY_LIMIT_0=0m",
                          "CUDA_DEVICE_SM_LIMIT=100", "GPUMEM_SM_LIMIT=none",
                          "CUDA_DEVICE_MEMORY_LIMIT_=x", "CUDA_DEVICE_MEMORY_LIMITS=x",
                          "CUDA_DEVICE_MEMORY_LIMIT_99999999999999999999999=1g",
                          "LIBCUDA_LOG_LEVEL=loud", "NO_EQUALS"),
                     0);
    assert_int_equal(settings.job.n_rows + settings.shared.n_rows, 0);
}

static void test_the_lowest_wins_for_each_ordinal(void **state)
{
    (void)state;
    assert_int_equal(READ("GPUMEM_MEMORY_LIMIT=4g", "CUDA_DEVICE_MEMORY_LIMIT_1=8g",
                          "GPUMEM_MEMORY_LIMIT_10=1g", "CUDA_DEVICE_SM_LIMIT_1=20",
                          "GPUMEM_SM_LIMIT= 50% "),
                     0);
    assert_int_equal(gmd_limit_settings_memory_bytes(&settings, 1), 4 * GMD_GIB);
    assert_int_equal(gmd_limit_settings_memory_bytes(&settings, 10), GMD_GIB);
    assert_int_equal(gmd_limit_settings_memory_bytes(&settings, -1), 4 * GMD_GIB);
    assert_int_equal(gmd_limit_settings_sm_percent(&settings, 0), 50);
    assert_int_equal(gmd_limit_settings_sm_percent(&settings, 1), 20);
}

static uint64_t gib_on(int ordinal)
{
    return gmd_limit_settings_memory_bytes(&settings, ordinal) / GMD_GIB;
}

static void test_hamis_limit_for_one_gpu_replaces_its_general_one(void **state)
{
    (void)state;
    assert_int_equal(READ("CUDA_DEVICE_MEMORY_LIMIT=2g", "CUDA_DEVICE_MEMORY_LIMIT_0=8g",
                          "CUDA_DEVICE_MEMORY_LIMIT_1=0", "CUDA_DEVICE_MEMORY_LIMIT_2=1g",
                          "CUDA_DEVICE_SM_LIMIT=20", "CUDA_DEVICE_SM_LIMIT_0=100",
                          "CUDA_DEVICE_SM_LIMIT_1=0", "CUDA_DEVICE_SM_LIMIT_2=70"),
                     0);
    static const uint32_t expected[][2] = {{8, 0}, {2, 20}, {1, 70}, {2, 20}};
    for (int ordinal = 0; ordinal < (int)GMD_COUNT(expected); ordinal++) {
        assert_int_equal(gib_on(ordinal), expected[ordinal][0]);
        assert_int_equal(gmd_limit_settings_sm_percent(&settings, ordinal), expected[ordinal][1]);
    }
}

static void test_a_gpu_keeps_hamis_limit_however_cuda_numbers_it(void **state)
{
    (void)state;
    static const struct {
        char *visible;
        uint64_t gib[2];
    } cases[] = {
        {"CUDA_VISIBLE_DEVICES=1", {8, 0}},
        {"CUDA_VISIBLE_DEVICES=1,0", {8, 2}},
        {"CUDA_VISIBLE_DEVICES=2, 1", {0, 8}},
        {"CUDA_VISIBLE_DEVICES=GPU-b,GPU-aa", {8, 2}},
        {"CUDA_VISIBLE_DEVICES=GPU-x,GPU-y", {2, 8}},
        {"CUDA_VISIBLE_DEVICES=-1,0", {0, 0}},
        {"CUDA_VISIBLE_DEVICES=99999999999999999999", {0, 0}},
    };
    for (size_t i = 0; i < GMD_COUNT(cases); i++) {
        assert_int_equal(READ("CUDA_DEVICE_MEMORY_LIMIT_0=2g", "CUDA_DEVICE_MEMORY_LIMIT_1=8g",
                              "NVIDIA_VISIBLE_DEVICES=GPU-aa,GPU-bb", cases[i].visible),
                         0);
        assert_int_equal(gib_on(0), cases[i].gib[0]);
        assert_int_equal(gib_on(1), cases[i].gib[1]);
    }
}

static void test_only_hamis_limits_go_to_its_default_cache(void **state)
{
    (void)state;
    assert_int_equal(READ("CUDA_DEVICE_SM_LIMIT=20", "GPUMEM_MEMORY_LIMIT=2g"), 0);
    assert_true(settings.shared_key && settings.is_default_cache);
    assert_int_equal(settings.shared.sm_percent[0], 20);
    assert_int_equal(settings.shared.memory_bytes[0], 0);
    assert_int_equal(READ("CUDA_DEVICE_SM_LIMIT_0=100", "GPUMEM_MEMORY_LIMIT=2g"), 0);
    assert_int_equal(settings.shared_key, 0);
}

static void test_a_bad_value_is_named(void **state)
{
    (void)state;
    static char *const entries[] = {
        "GPUMEM_MEMORY_LIMIT=-1",        "CUDA_DEVICE_MEMORY_LIMIT_3=4x",
        "GPUMEM_MEMORY_LIMIT=1e99g",     "GPUMEM_MEMORY_LIMIT=0.1",
        "GPUMEM_MEMORY_LIMIT= ",         "CUDA_DEVICE_SM_LIMIT=0.5",
        "GPUMEM_SM_LIMIT=101",           "GPUMEM_SM_LIMIT=-5",
        "GPU_CORE_UTILIZATION_POLICY=x", "LIBCUDA_LOG_LEVEL=loud",
    };
    for (size_t i = 0; i < GMD_COUNT(entries); i++) {
        assert_int_equal(READ("CUDA_DEVICE_MEMORY_LIMIT=1g", entries[i]), -EINVAL);
        assert_memory_equal(error, entries[i], strcspn(entries[i], "="));
        assert_non_null(strstr(error, strchr(entries[i], '=') + 1));
    }
}

static void test_the_policy_switches_off_only_hamis_compute_limit(void **state)
{
    (void)state;
    assert_int_equal(READ("CUDA_DEVICE_SM_LIMIT=20", "GPUMEM_SM_LIMIT=60",
                          "GPU_CORE_UTILIZATION_POLICY=DISABLE", "LIBCUDA_LOG_LEVEL=3"),
                     0);
    assert_int_equal(gmd_limit_settings_sm_percent(&settings, 0), 60);
    assert_int_equal(settings.log_level, 3);
    assert_int_equal(READ("CUDA_DEVICE_SM_LIMIT=20", "GPU_CORE_UTILIZATION_POLICY=force"), 0);
    assert_int_equal(gmd_limit_settings_sm_percent(&settings, 0), 20);
}

static void test_a_shared_budget_takes_hamis_figure_or_else_ours(void **state)
{
    (void)state;
    assert_int_equal(
        READ(CACHE, "CUDA_DEVICE_MEMORY_LIMIT=8g", "GPUMEM_MEMORY_LIMIT=2g", "GPUMEM_SM_LIMIT=30"),
        0);
    assert_int_equal(settings.shared.memory_bytes[0], 8 * GMD_GIB);
    assert_int_equal(settings.job.memory_bytes[0], 2 * GMD_GIB);
    assert_int_equal(settings.shared.sm_percent[0], 30);
    assert_int_equal(settings.job.sm_percent[0], 0);

    uint64_t key = settings.shared_key;
    assert_int_equal(READ(CACHE), 0);
    assert_int_equal(settings.shared_key, key);
    assert_int_equal(READ("CUDA_DEVICE_MEMORY_SHARED_CACHE=/tmp/b"), 0);
    assert_int_not_equal(settings.shared_key, key);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_zero_empty_and_unrelated_variables_set_nothing),
        cmocka_unit_test(test_the_lowest_wins_for_each_ordinal),
        cmocka_unit_test(test_hamis_limit_for_one_gpu_replaces_its_general_one),
        cmocka_unit_test(test_a_gpu_keeps_hamis_limit_however_cuda_numbers_it),
        cmocka_unit_test(test_only_hamis_limits_go_to_its_default_cache),
        cmocka_unit_test(test_a_bad_value_is_named),
        cmocka_unit_test(test_the_policy_switches_off_only_hamis_compute_limit),
        cmocka_unit_test(test_a_shared_budget_takes_hamis_figure_or_else_ours),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
