/* The grouped timeline against a naive model that keeps every step. */
#include <stdio.h>
#include <stdlib.h>

#include "tests/model/stage.h"

#define N_SITES 6
#define N_STEPS 4000
#define TIMELINE(...) QUERY(TIMELINE, __VA_ARGS__)
#define BY_REGION .by = GMD__GROUPING__GROUPING_REGION
#define BY_PROCESS .by = GMD__GROUPING__GROUPING_PROCESS

struct step {
    int64_t total_bytes;
    int64_t bytes[N_SITES];
};

static struct step steps[N_STEPS];
static struct step most;

/* Site N + 1 has the region, and the function, named N. */
static void start_with_regions(uint32_t key)
{
    start(key);
    for (uint32_t i = 0; i < N_SITES; i++) {
        char name[] = {(char)('0' + i), '\0'};
        char frame[32];
        snprintf(frame, sizeof(frame), "app|%s|app.c|1", name);
        uint32_t stack = STACK(frame);
        play(DEFINITION(REGION, .id = i + 1, .region = MESSAGE(Region, region, .name = name)));
        play(DEFINITION(SITE, .id = i + 1,
                        .site = MESSAGE(Site, site, .gpu = 1, .kind = GMD__KIND__KIND_ALLOCATION,
                                        .stack = stack, .region = i + 1)));
    }
}

/* Each site holds one block at most. The sites are shared out among the processes. */
static void play_stream(uint64_t seed, size_t history_points, uint32_t n_processes)
{
    struct gmd_model_options options = gmd_model_daemon_options();
    struct step step = {0};

    options.history_points = history_points;
    restart(options);
    for (uint32_t key = 1; key <= n_processes; key++)
        start_with_regions(key);
    most = step;
    for (size_t i = 0; i < N_STEPS; i++) {
        uint32_t site = (uint32_t)random_below(&seed, N_SITES);
        int64_t change = step.bytes[site] ? -step.bytes[site]
                                          : 1 + (int64_t)random_below(&seed, GMD_MIB << site);

        stage.key = 1 + site % n_processes;
        stage.now_ns += random_below(&seed, GMD_MS);
        (change > 0 ? allocate : release)(site + 1, (uint64_t)llabs(change));
        step.bytes[site] += change;
        step.total_bytes += change;
        most.bytes[site] = GMD_MAX(most.bytes[site], step.bytes[site]);
        most.total_bytes = GMD_MAX(most.total_bytes, step.total_bytes);
        steps[i] = step;
    }
}

static json_object *group_field(size_t group, const char *name)
{
    return json_object_object_get(json_object_array_get_idx(at("/groups"), group), name);
}

static size_t site_of(size_t group)
{
    return (size_t)(*json_object_get_string(group_field(group, "name")) - '0');
}

static int64_t cell(size_t point, size_t column)
{
    return json_object_get_int64(
        json_object_array_get_idx(json_object_array_get_idx(at("/points"), point), column));
}

static bool shows(size_t point, const struct step *step)
{
    bool is_same = cell(point, 1) == step->total_bytes;

    for (size_t group = 0; is_same && group < N_SITES; group++)
        is_same = cell(point, group + 2) == step->bytes[site_of(group)];
    return is_same;
}

static void expect_real_moments_in_order_with_the_peak(void)
{
    int64_t highest_bytes = 0;
    size_t step = 0;

    for (size_t point = 1; point < length("/points"); point++) {
        while (step < N_STEPS && !shows(point, &steps[step]))
            step++;
        assert_true(step < N_STEPS);
        highest_bytes = GMD_MAX(highest_bytes, cell(point, 1));
    }
    assert_true(shows(length("/points") - 1, &steps[N_STEPS - 1]));
    assert_int_equal(highest_bytes, most.total_bytes);
    assert_int_equal(number("/peak/bytes"), most.total_bytes);
    assert_true(flag("/peak/exact"));
}

/* Returns how many are exact. */
static size_t check_maxima(void)
{
    size_t n_exact = 0;

    assert_int_equal(length("/groups"), N_SITES);
    for (size_t group = 0; group < N_SITES; group++) {
        int64_t bytes = json_object_get_int64(group_field(group, "max_bytes"));
        bool is_exact = json_object_get_boolean(group_field(group, "exact"));
        assert_in_range(bytes, is_exact ? most.bytes[site_of(group)] : 1,
                        most.bytes[site_of(group)]);
        n_exact += is_exact;
    }
    return n_exact;
}

static void test_few_points_are_real_moments_and_keep_the_peak(void **state UNUSED)
{
    play_stream(1, 2 * N_STEPS, 1);
    for (uint32_t max_points = 16; max_points < 3 * N_STEPS; max_points = max_points * 3 + 1) {
        ask(TIMELINE(.max_points = max_points));
        assert_in_range(length("/points"), 8, max_points);
        assert_in_range(length("/gpus/0/points"), 8, max_points);
        assert_int_equal(flag("/thinned"), max_points < N_STEPS);
        expect_real_moments_in_order_with_the_peak();
        assert_int_equal(check_maxima(), N_SITES);
    }
}

static void test_thinned_maxima_are_exact_by_region_and_marked_by_stack(void **state UNUSED)
{
    for (uint64_t seed = 1; seed < 5; seed++) {
        play_stream(seed, 128, 1);
        ask(TIMELINE(BY_REGION));
        expect_real_moments_in_order_with_the_peak();
        assert_int_equal(check_maxima(), N_SITES);
        ask(TIMELINE(.by = GMD__GROUPING__GROUPING_STACK));
        assert_int_equal(check_maxima(), 0);
    }
}

static void test_a_sum_over_processes_is_exact_or_marked(void **state UNUSED)
{
    play_stream(7, 2 * N_STEPS, 3);
    ask(TIMELINE(BY_REGION, .together = true));
    assert_true(flag("/exact_sum"));
    expect_real_moments_in_order_with_the_peak();
    assert_int_equal(check_maxima(), N_SITES);

    play_stream(7, 128, N_SITES);
    ask(TIMELINE(BY_PROCESS));
    assert_false(flag("/exact_sum"));
    assert_false(flag("/peak/exact"));
    assert_true(flag("/groups/0/exact"));
    assert_int_equal(number("/groups/0/max_bytes"), most.bytes[number("/groups/0/key") - 1]);
}

static void test_other_users_processes_are_counted_and_not_shown(void **state UNUSED)
{
    start(1);
    allocate(site_in("mine"), 5);
    stage.uid = OWNER + 1;
    start(2);
    allocate(site_in("theirs"), 7);

    ask(TIMELINE(.together = true));
    assert_int_equal(number("/n_hidden"), 1);
    assert_int_equal(number("/peak/bytes"), 5);
    assert_int_equal(length("/groups"), 1);
    assert_int_equal(try_ask(TIMELINE(BY_PROCESS, .selector = by_pid(PID_BASE + 2))), -EACCES);
}

static void test_a_disconnected_process_ends_in_a_gap(void **state UNUSED)
{
    start(1);
    allocate(site_in("a"), 5);
    stage.now_ns += GMD_SECOND;
    disconnect();

    ask(TIMELINE(BY_REGION));
    assert_true(seconds("/gaps/0/1") - seconds("/gaps/0/0") > 0.99);
    assert_false(flag("/peak/exact"));
    assert_false(flag("/groups/0/exact"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STAGED(test_few_points_are_real_moments_and_keep_the_peak),
        STAGED(test_thinned_maxima_are_exact_by_region_and_marked_by_stack),
        STAGED(test_a_sum_over_processes_is_exact_or_marked),
        STAGED(test_other_users_processes_are_counted_and_not_shown),
        STAGED(test_a_disconnected_process_ends_in_a_gap),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
