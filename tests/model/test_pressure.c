#include "tests/model/stage.h"

#define N_FRAMES 200U
#define BLOCK_BYTES 4096

static void restart_with_quota(uint64_t user_bytes, uint64_t total_bytes)
{
    struct gmd_model_options options = gmd_model_daemon_options();
    options.max_user_bytes = user_bytes;
    options.max_total_bytes = total_bytes;
    restart(options);
}

/* One block from each of n deep stacks, which differ in their innermost address. */
static void allocate_from_stacks(uint32_t n)
{
    uint64_t addresses[N_FRAMES] = {0};
    uint32_t zeros[N_FRAMES] = {0};

    for (uint32_t i = 0; i < n; i++) {
        addresses[0] = ++stage.n_stacks;
        play(DEFINITION(STACK, .id = stage.n_stacks,
                        .stack =
                            MESSAGE(Stack, stack, .n_module = N_FRAMES, .module = zeros,
                                    .n_address = N_FRAMES, .address = addresses,
                                    .n_function = N_FRAMES, .function = zeros, .n_file = N_FRAMES,
                                    .file = zeros, .n_line = N_FRAMES, .line = zeros)));
        allocate(define_site(1, GMD__KIND__KIND_ALLOCATION, stage.n_stacks), BLOCK_BYTES);
    }
}

static void start_rank(uint32_t key)
{
    Gmd__Hello member = hello();

    member.run = "one";
    stage.n_texts = stage.n_modules = stage.n_stacks = stage.n_sites = stage.n_works = 0;
    identify(key, "rank");
    play(REPORT(HELLO, .hello = &member));
    define_gpus();
}

static void expect_ranks_to_keep_their_totals(uint64_t quota_bytes)
{
    size_t n_reduced = 0;

    for (uint32_t key = 1; key <= 8; key++) {
        start_rank(key);
        allocate_from_stacks(250);
        allocate(1, key * MIB);
        release(1, key * MIB);
        assert_true(gmd_model_used_bytes(stage.model) <= quota_bytes + 64 * GMD_KIB);
        /* The first runs on, so that the job does. */
        if (key > 1) {
            goodbye((int)key);
            end();
        }
    }
    for (uint32_t key = 1; key <= 8; key++) {
        ask(QUERY(SHOW, .selector = by_pid(PID_BASE + key)));
        assert_true(flag("/complete"));
        assert_int_equal(number("/gpus/0/peak_allocated_bytes"), 250 * BLOCK_BYTES + key * MIB);
        if (key > 1)
            assert_int_equal(number("/exit_status"), key);

        ask(QUERY(STACKS, .selector = by_pid(PID_BASE + key)));
        assert_int_equal(number("/bytes"), 250 * BLOCK_BYTES);
        assert_int_equal(at("/lost_detail") != NULL, length("/groups") < 250);
        n_reduced += length("/groups") < 250;
    }
    assert_in_range(n_reduced, 1, 7);
    assert_int_equal(gmd_model_n_reduced(stage.model), n_reduced);
}

static void test_a_users_quota_costs_stacks_and_no_totals(void **state UNUSED)
{
    restart_with_quota(3 * GMD_MIB / 2, GMD_GIB);
    expect_ranks_to_keep_their_totals(3 * GMD_MIB / 2);
}

static void test_the_overall_quota_costs_stacks_and_no_totals(void **state UNUSED)
{
    restart_with_quota(GMD_GIB, 3 * GMD_MIB / 2);
    expect_ranks_to_keep_their_totals(3 * GMD_MIB / 2);
}

static void test_a_timeline_gives_way_to_new_sites_and_keeps_its_peak(void **state UNUSED)
{
    restart_with_quota(512 * GMD_KIB, GMD_GIB);
    start(1);
    uint32_t site = site_in("step");
    for (uint64_t i = 0; i < 8000; i++) {
        allocate(site, i == 3000 ? GMD_GIB : 1 + i);
        release(site, i == 3000 ? GMD_GIB : 1 + i);
    }
    for (size_t i = 0; i < 1000; i++)
        allocate(define_site(1, GMD__KIND__KIND_ALLOCATION, 0), 1);

    ask(QUERY(TIMELINE));
    assert_true(flag("/complete"));
    assert_int_equal(number("/peak/bytes"), GIB);
    ask(QUERY(STACKS));
    assert_int_equal(number("/bytes"), 1000);
    assert_non_null(strstr(text("/lost_detail"), "thinned the timeline"));
}

static void test_a_small_process_gets_its_stacks_beside_a_large_one(void **state UNUSED)
{
    restart_with_quota(2 * GMD_MIB, GMD_GIB);
    start(1);
    allocate_from_stacks(2000);
    start(2);
    allocate(site_in("late"), 10);

    ask(QUERY(STACKS, .selector = by_pid(PID_BASE + 2)));
    assert_string_equal(text("/groups/0/name"), "late (app.c:1)");
    assert_null(at("/lost_detail"));
    ask(QUERY(STACKS, .selector = by_pid(PID_BASE + 1)));
    assert_string_equal(text("/groups/0/name"), "(stacks not kept)");
    assert_int_equal(number("/bytes"), 2000 * BLOCK_BYTES);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STAGED(test_a_users_quota_costs_stacks_and_no_totals),
        STAGED(test_the_overall_quota_costs_stacks_and_no_totals),
        STAGED(test_a_timeline_gives_way_to_new_sites_and_keeps_its_peak),
        STAGED(test_a_small_process_gets_its_stacks_beside_a_large_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
