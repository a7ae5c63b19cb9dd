#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <errno.h>
#include <string.h>

#include "daemon/core/quota.h"

static struct gmd_charge connections_of(struct gmd_quotas *quotas, uint32_t uid)
{
    return (struct gmd_charge){.user = gmd_quotas_user(quotas, uid),
                               .resource = GMD_RESOURCE_CONNECTIONS};
}

static void test_limits_hold_and_release_twice_refunds_once(void **state)
{
    (void)state;
    struct gmd_config config = {.max_user_connections = 3, .max_connections = 4};
    struct gmd_quotas quotas;
    struct gmd_error error;
    gmd_quotas_init(&quotas, &config, 1024);
    struct gmd_charge first = connections_of(&quotas, 1);
    struct gmd_charge second = connections_of(&quotas, 2);
    struct gmd_charge root = connections_of(&quotas, 0);

    assert_int_equal(gmd_charge_set(&first, 3, &error), 0);
    assert_int_equal(gmd_charge_set(&first, UINT64_MAX, &error), -EDQUOT);
    assert_non_null(strstr(error.message, "max_user_connections"));
    assert_int_equal(gmd_charge_set(&second, 2, &error), -EDQUOT);
    assert_non_null(strstr(error.message, "max_connections"));
    assert_int_equal(gmd_charge_set(&root, 2, &error), 0);

    gmd_charge_release(&first);
    gmd_charge_release(&first);
    assert_int_equal(gmd_charge_set(&second, 2, &error), 0);
    assert_int_equal(quotas.used[GMD_RESOURCE_CONNECTIONS], 4);

    gmd_quotas_sweep(&quotas, 0);
    assert_int_equal(quotas.users.n_entries, 2);
    gmd_charge_release(&second);
    gmd_charge_release(&root);
    assert_int_equal(quotas.used[GMD_RESOURCE_CONNECTIONS], 0);
    gmd_quotas_deinit(&quotas);
}

static void test_root_too_is_held_to_the_overall_limit_on_symbols(void **state)
{
    (void)state;
    struct gmd_quotas quotas;
    gmd_quotas_init(&quotas, &(struct gmd_config){0}, 0);
    quotas.total_limit[GMD_RESOURCE_SYMBOL_BYTES] = 100;
    struct gmd_charge root = {.user = gmd_quotas_user(&quotas, 0),
                              .resource = GMD_RESOURCE_SYMBOL_BYTES};

    assert_true(gmd_charge_try_add(&root, 60));
    assert_false(gmd_charge_try_add(&root, 41));
    assert_true(gmd_charge_try_add(&root, 40));
    assert_int_equal(quotas.used[GMD_RESOURCE_SYMBOL_BYTES], 100);
    gmd_charge_release(&root);
    gmd_quotas_deinit(&quotas);
}

static void test_a_rate_allows_its_burst_and_then_one_a_period(void **state)
{
    (void)state;
    struct gmd_rate rate = {0};
    for (int i = 0; i < 3; i++)
        assert_true(gmd_rate_allows(&rate, 10, 3, 1000));
    assert_false(gmd_rate_allows(&rate, 10, 3, 1009));
    assert_true(gmd_rate_allows(&rate, 10, 3, 1010));
    assert_false(gmd_rate_allows(&rate, 10, 3, 1010));
    assert_int_equal(rate.n_refused, 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_limits_hold_and_release_twice_refunds_once),
        cmocka_unit_test(test_root_too_is_held_to_the_overall_limit_on_symbols),
        cmocka_unit_test(test_a_rate_allows_its_burst_and_then_one_a_period),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
