#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "injector/queries/queries.h"

static void test_a_stuck_query_is_given_up_only_once(void **state)
{
    uint32_t stuck;
    uint32_t next;
    (void)state;

    assert_true(gmd_sample_begin_queries(&stuck));
    for (int i = 0; i < 3; i++) {
        gmd_sample_begin_destruction();
        gmd_sample_end_destruction();
    }
    assert_false(gmd_sample_may_query(stuck));
    assert_true(gmd_sample_begin_queries(&next));
    assert_int_equal(next, stuck + 1);
    assert_false(gmd_sample_end_queries(stuck));
    assert_true(gmd_sample_end_queries(next));
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_a_stuck_query_is_given_up_only_once)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
