#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "common/units.h"
#include "daemon/limits/budget.h"

#define N_MEMBERS 3
#define LIMIT_BYTES (9 * GMD_GIB)

static struct gmd_budget *run;
static struct gmd_budget *cgroup;
static struct gmd_member members[N_MEMBERS];
static struct gmd_grant *grants[N_MEMBERS];

static void move(size_t i, enum gmd_budget_kind kind, struct gmd_budget *budget,
                 struct gmd_limit cap)
{
    assert_int_equal(gmd_member_move(&members[i], kind, budget, cap), 0);
}

/* All three are in the run, and the first two in a cgroup that has no limit yet. */
static int set_up(void **state)
{
    (void)state;
    run = gmd_budget_new(GMD_BUDGET_RUN, "r", "run:r");
    cgroup = gmd_budget_new(GMD_BUDGET_CGROUP, "/c", "cgroup:/c");
    for (size_t i = 0; i < N_MEMBERS; i++) {
        move(i, GMD_BUDGET_RUN, run, (struct gmd_limit){LIMIT_BYTES, 60});
        move(i, GMD_BUDGET_CGROUP, i < 2 ? cgroup : NULL, (struct gmd_limit){0});
        assert_int_equal(gmd_member_add_gpu(&members[i], "GPU-a", 0), 0);
        grants[i] = members[i].grants[0];
    }
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    for (size_t i = 0; i < N_MEMBERS; i++)
        gmd_member_leave(&members[i]);
    assert_int_equal(run->gpu_budgets.n_entries + cgroup->gpu_budgets.n_entries, 0);
    gmd_budget_free(run);
    gmd_budget_free(cgroup);
    return 0;
}

static Gmd__EffectiveLimit effective(size_t i)
{
    return gmd_member_effective_limits(&members[i], grants[i]);
}

static void test_grants_and_equal_shares_never_add_up_to_more_than_the_limit(void **state)
{
    (void)state;
    uint64_t random = 1;

    for (int step = 0; step < 10000; step++) {
        random = gmd_hash(&random, sizeof(random), 0);
        struct gmd_grant *grant = grants[random % N_MEMBERS];
        uint64_t want_bytes = (random >> 8) % (6 * GMD_GIB);
        uint64_t before_bytes = grant->granted_bytes;
        uint64_t others_bytes = grant->gpu_budgets[GMD_BUDGET_RUN]->granted_bytes - before_bytes;

        gmd_grant_raise(grant, want_bytes, step % 2);
        if (others_bytes + want_bytes <= LIMIT_BYTES)
            assert_in_range(grant->granted_bytes, want_bytes, LIMIT_BYTES - others_bytes);
        else
            assert_int_equal(grant->granted_bytes, before_bytes);
        assert_in_range(effective(0).alone_bytes + effective(1).alone_bytes +
                            effective(2).alone_bytes,
                        LIMIT_BYTES - N_MEMBERS, LIMIT_BYTES);
    }
}

static void test_a_request_must_fit_every_budget(void **state)
{
    (void)state;
    gmd_budget_change(cgroup, &(Gmd__LimitChange){.has_memory = true, .memory_bytes = 4 * GMD_GIB},
                      true);
    gmd_grant_raise(grants[0], 3 * GMD_GIB, false);
    assert_int_equal(gmd_grant_available_bytes(grants[1]), GMD_GIB);
    assert_int_equal(gmd_grant_available_bytes(grants[2]), 6 * GMD_GIB);
    assert_int_equal(effective(1).limit_bytes, 4 * GMD_GIB);

    gmd_member_leave(&members[0]);
    assert_int_equal(gmd_grant_available_bytes(grants[1]), 4 * GMD_GIB);
}

static void test_a_budget_that_is_over_leaves_nothing_and_does_not_wrap(void **state)
{
    (void)state;
    grants[0]->granted_bytes = grants[0]->used_bytes = 10 * GMD_GIB;
    gmd_grant_update(grants[0]);
    assert_int_equal(gmd_grant_available_bytes(grants[1]), 0);
    assert_int_equal(effective(1).room_bytes + effective(1).alone_bytes, 0);
    assert_int_equal(effective(0).alone_bytes, LIMIT_BYTES);
}

static void test_a_member_takes_its_grants_with_it(void **state)
{
    (void)state;
    gmd_grant_raise(grants[2], 3 * GMD_GIB, false);
    move(2, GMD_BUDGET_CGROUP, cgroup, (struct gmd_limit){4 * GMD_GIB, 0});
    assert_int_equal(gmd_grant_available_bytes(grants[0]), GMD_GIB);
    move(2, GMD_BUDGET_CGROUP, NULL, (struct gmd_limit){0});
    assert_int_equal(gmd_grant_available_bytes(grants[0]), 6 * GMD_GIB);
}

static void test_only_an_administrators_change_passes_a_default(void **state)
{
    (void)state;
    gmd_budget_change(run, &(Gmd__LimitChange){.has_memory = true, .memory_bytes = 8 * GMD_GIB},
                      false);
    gmd_budget_change(run, &(Gmd__LimitChange){.has_sm = true, .sm_percent = 90}, true);
    gmd_budget_change(run, &(Gmd__LimitChange){.has_sm = true, .sm_percent = 80}, false);
    assert_int_equal(run->limit.memory_bytes, 8 * GMD_GIB);
    move(0, GMD_BUDGET_RUN, run, (struct gmd_limit){GMD_GIB, 10});
    assert_int_equal(run->limit.memory_bytes, GMD_GIB);
    assert_int_equal(run->limit.sm_percent, 80);
}

static uint32_t share_at(uint32_t first, uint32_t second, uint32_t third)
{
    grants[0]->demand = first;
    grants[1]->demand = second;
    grants[2]->demand = third;
    gmd_grant_update(grants[0]);
    return effective(0).share;
}

static void test_gpu_time_goes_to_those_who_want_it(void **state)
{
    (void)state;
    assert_int_equal(share_at(GMD_WHOLE_GPU, 0, 0), 6000);
    assert_int_equal(share_at(GMD_WHOLE_GPU, GMD_WHOLE_GPU, 0), 3000);
    assert_int_equal(share_at(GMD_WHOLE_GPU, GMD_WHOLE_GPU, 1000), 2500);
    assert_int_equal(share_at(0, UINT32_MAX, UINT32_MAX), 3000);
    assert_int_equal(effective(0).alone_share, 2000);
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(test_grants_and_equal_shares_never_add_up_to_more_than_the_limit),
        TEST(test_a_request_must_fit_every_budget),
        TEST(test_a_budget_that_is_over_leaves_nothing_and_does_not_wrap),
        TEST(test_a_member_takes_its_grants_with_it),
        TEST(test_only_an_administrators_change_passes_a_default),
        TEST(test_gpu_time_goes_to_those_who_want_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
