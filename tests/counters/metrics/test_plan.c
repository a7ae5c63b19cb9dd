/* The formulas, on NVIDIA's own CUPTI. It needs no GPU for this. */
#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "common/cupti_search.h"
#include "counters/metrics/metrics.h"

static struct gmd_catalogue *catalogue;
static struct gmd_metric_plan *plan;

static int release(void **state)
{
    (void)state;
    gmd_metric_plan_free(plan);
    gmd_catalogue_free(catalogue);
    plan = NULL;
    catalogue = NULL;
    return 0;
}

static void make_plan_for(const char *chip, const char *names)
{
    void *cupti = gmd_cupti_search(&(struct gmd_cupti_hints){.own_folder = CUPTI_FOLDER});
    struct gmd_error error;

    release(NULL);
    if (!cupti || gmd_catalogue_new(&catalogue, cupti, chip, NULL, &error) < 0)
        skip();
    assert_int_equal(gmd_metric_plan_new(&plan, catalogue, names, &error), 0);
}

static void make_plan(const char *names)
{
    make_plan_for("GH100", names);
}

struct input {
    const char *part; /* Of the name of exactly one input. */
    double value;
};

static void launch(struct gmd_metric_value *total, const struct input *inputs, size_t n_inputs)
{
    assert_int_equal(plan->n_inputs, n_inputs);
    for (size_t i = 0; i < n_inputs; i++) {
        size_t n_found = 0;
        for (size_t j = 0; j < n_inputs; j++)
            if (strstr(plan->inputs[j], inputs[i].part)) {
                plan->input_values[j] = inputs[i].value;
                n_found++;
            }
        assert_int_equal(n_found, 1);
    }
    gmd_metric_value_add(total, gmd_metric_compute(plan->metrics, plan->input_values),
                         plan->metrics->rollup);
}

#define LAUNCH(total, ...)                                                                         \
    launch(total, (struct input[]){__VA_ARGS__},                                                   \
           sizeof((struct input[]){__VA_ARGS__}) / sizeof(struct input))

static double result(struct gmd_metric_value total)
{
    return gmd_metric_value_get(total, plan->metrics->rollup);
}

static void test_a_multiply_add_counts_twice_and_launches_are_summed(void **state)
{
    struct gmd_metric_value total = {0};
    (void)state;

    make_plan("flop_count_sp");
    LAUNCH(&total, {"fadd", 100}, {"fmul", 20}, {"ffma", 3});
    LAUNCH(&total, {"fadd", 50}, {"fmul", 0}, {"ffma", 0});
    assert_true(result(total) == 176);
}

static void test_packed_pairs_count_on_the_chip_that_has_them(void **state)
{
    struct gmd_metric_value total = {0};
    (void)state;

    make_plan_for("GB100", "flop_count_sp");
    LAUNCH(&total, {"fadd_", 1}, {"fmul_", 0}, {"ffma_", 0}, {"fadd2", 10}, {"fmul2", 100},
           {"ffma2", 1000});
    assert_true(result(total) == 4221);
}

static void test_a_hit_rate_is_weighted_by_its_sectors(void **state)
{
    struct gmd_metric_value total = {0};
    (void)state;

    make_plan("lts__t_sector_hit_rate");
    LAUNCH(&total, {"hit_rate", NAN}, {"sectors.sum", 0});
    assert_true(isnan(result(total)));
    LAUNCH(&total, {"hit_rate", 100}, {"sectors.sum", 10});
    LAUNCH(&total, {"hit_rate", 20}, {"sectors.sum", 70});
    assert_true(result(total) == 30);
}

static void test_a_hit_rate_far_over_the_whole_is_unknown(void **state)
{
    struct gmd_metric_value total = {0};
    (void)state;

    make_plan("lts__t_sector_hit_rate.pct");
    LAUNCH(&total, {"hit_rate", 101}, {"sectors.sum", 10});
    assert_true(result(total) == 100);
    LAUNCH(&total, {"hit_rate", 270}, {"sectors.sum", 10});
    assert_true(isnan(result(total)));

    total = (struct gmd_metric_value){0};
    make_plan("lts__t_sector_hit_rate.ratio");
    LAUNCH(&total, {"hit_rate", 2.7}, {"sectors.sum", 10});
    assert_true(isnan(result(total)));
}

static void test_l2_hits_count_against_hits_and_misses(void **state)
{
    struct gmd_metric_value total = {0};
    (void)state;

    make_plan("l2_hit_rate");
    LAUNCH(&total, {"lookup_hit", 270}, {"lookup_miss", 10});
    LAUNCH(&total, {"lookup_hit", 30}, {"lookup_miss", 90});
    assert_true(result(total) == 75);
}

static void test_a_rate_is_that_of_all_the_time(void **state)
{
    struct gmd_metric_value total = {0};
    (void)state;

    make_plan("dram_bandwidth");
    LAUNCH(&total, {"read", 3000}, {"write", 1000}, {"duration", 1e9});
    LAUNCH(&total, {"read", 0}, {"write", 0}, {"duration", 3e9});
    assert_true(result(total) == 1000);

    total = (struct gmd_metric_value){0};
    make_plan("dram__bytes.sum.per_second");
    LAUNCH(&total, {"per_second", 4000}, {"duration", 1e9});
    LAUNCH(&total, {"per_second", 0}, {"duration", 3e9});
    assert_true(result(total) == 1000);
}

static void test_an_extreme_stays_an_extreme_and_unknown_stays_unknown(void **state)
{
    struct gmd_metric_value total = {0};
    (void)state;

    make_plan("sm__cycles_active.min");
    LAUNCH(&total, {"min", 7});
    LAUNCH(&total, {"min", 5});
    LAUNCH(&total, {"min", 9});
    assert_true(result(total) == 5);
    LAUNCH(&total, {"min", NAN});
    LAUNCH(&total, {"min", 1});
    assert_true(isnan(result(total)));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_multiply_add_counts_twice_and_launches_are_summed),
        cmocka_unit_test(test_packed_pairs_count_on_the_chip_that_has_them),
        cmocka_unit_test(test_a_hit_rate_is_weighted_by_its_sectors),
        cmocka_unit_test(test_a_hit_rate_far_over_the_whole_is_unknown),
        cmocka_unit_test(test_l2_hits_count_against_hits_and_misses),
        cmocka_unit_test(test_a_rate_is_that_of_all_the_time),
        cmocka_unit_test(test_an_extreme_stays_an_extreme_and_unknown_stays_unknown),
    };
    return cmocka_run_group_tests(tests, NULL, release);
}
