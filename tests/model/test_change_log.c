/* Seeded random streams, against a naive model that keeps a copy of everything at every step. */
#include <stdio.h>
#include <stdlib.h>

#include "tests/model/stage.h"

#define N_SITES 12
#define N_STEPS 6000

struct step {
    uint64_t time_ns;
    uint64_t total_bytes;
    uint64_t bytes[N_SITES];
};

static struct step steps[N_STEPS];

static void play_stream(uint64_t seed, size_t history_points)
{
    static uint64_t live[N_STEPS][2];
    struct gmd_model_options options = gmd_model_daemon_options();
    struct step step = {0};
    size_t n_live = 0;

    options.history_points = history_points;
    restart(options);
    start(1);
    for (int i = 0; i < N_SITES; i++) {
        char name[16];
        snprintf(name, sizeof(name), "%d", i);
        site_in(name);
    }
    uint32_t elsewhere = define_site(1, GMD__KIND__KIND_MANAGED, 0);

    for (size_t i = 0; i < N_STEPS; i++) {
        stage.now_ns += random_below(&seed, 50) ? random_below(&seed, GMD_MS) : GMD_SECOND;
        allocate(elsewhere, GIB);
        if (n_live == 0 || random_below(&seed, 100) < 50) {
            uint64_t *block = live[n_live++];
            block[0] = random_below(&seed, N_SITES);
            block[1] = 1 + random_below(&seed, UINT64_C(2) << random_below(&seed, 30));
            allocate((uint32_t)block[0] + 1, block[1]);
            step.bytes[block[0]] += block[1];
            step.total_bytes += block[1];
        } else {
            uint64_t *block = live[random_below(&seed, n_live)];
            release((uint32_t)block[0] + 1, block[1]);
            step.bytes[block[0]] -= block[1];
            step.total_bytes -= block[1];
            memmove(block, live[--n_live], sizeof(live[0]));
        }
        step.time_ns = stage.now_ns;
        steps[i] = step;
    }
}

static void expect_groups(const struct step *step)
{
    assert_int_equal(number("/bytes"), step->total_bytes);
    for (size_t i = 0; i < length("/groups"); i++) {
        json_object *group = json_object_array_get_idx(at("/groups"), i);
        long site = strtol(json_object_get_string(json_object_object_get(group, "name")), NULL, 10);
        assert_int_equal(json_object_get_int64(json_object_object_get(group, "bytes")),
                         step->bytes[site]);
    }
}

/* The step at that very time. A double would lose the nanoseconds, so this reads the digits. */
static const struct step *step_at(json_object *time)
{
    char *rest;
    uint64_t time_ns =
        (strtoull(json_object_get_string(time), &rest, 10) - UNIX_SECONDS) * GMD_SECOND;

    for (uint64_t unit = GMD_SECOND / 10; *++rest; unit /= 10)
        time_ns += (uint64_t)(*rest - '0') * unit;
    for (size_t i = 0; i < N_STEPS; i++)
        if (steps[i].time_ns == time_ns)
            return &steps[i];
    return NULL;
}

static void check_timeline(const struct step *peak, size_t max_points)
{
    bool has_peak = false;

    ask(QUERY(TIMELINE, .max_points = 2 * N_STEPS));
    assert_int_equal(flag("/thinned"), max_points < N_STEPS);
    assert_in_range(length("/gpus/0/points"), 2, max_points);
    for (size_t i = 0; i < length("/gpus/0/points"); i++) {
        json_object *point = json_object_array_get_idx(at("/gpus/0/points"), i);
        const struct step *step = step_at(json_object_array_get_idx(point, 0));
        assert_non_null(step);
        assert_int_equal(json_object_get_int64(json_object_array_get_idx(point, 1)),
                         step->total_bytes);
        has_peak |= step == peak;
    }
    assert_true(has_peak);
}

static void check_stream(uint64_t seed, size_t history_points)
{
    const struct step *peak = steps;

    play_stream(seed, history_points);
    for (size_t i = 0; i < N_STEPS; i++)
        if (steps[i].total_bytes > peak->total_bytes)
            peak = &steps[i];

    ask(QUERY(STACKS));
    expect_groups(&steps[N_STEPS - 1]);
    ask(QUERY(STACKS, .at = GMD__MOMENT__MOMENT_PEAK));
    expect_groups(peak);
    assert_ptr_equal(step_at(at("/time")), peak);
    check_timeline(peak, history_points);

    for (size_t i = 0; i < N_STEPS; i += 97) {
        ask(QUERY(STACKS, .at = GMD__MOMENT__MOMENT_TIME,
                  .at_unix_ns = UNIX_SECONDS * GMD_SECOND + steps[i].time_ns));
        const struct step *shown = step_at(at("/time"));
        assert_int_equal(flag("/exact_time"), shown == &steps[i]);
        assert_true(history_points < N_STEPS || shown == &steps[i]);
        expect_groups(shown ? shown : &(struct step){0});
    }
    check_round_trip();
}

static void test_a_full_change_log_matches_the_naive_model(void **state UNUSED)
{
    check_stream(1, 4 * N_STEPS);
}

static void
test_a_thinned_change_log_is_exact_at_every_point_and_keeps_the_peak(void **state UNUSED)
{
    for (uint64_t seed = 2; seed < 9; seed++)
        check_stream(seed, (size_t)1 << (seed + 4));
}

static void test_memory_is_flat_in_run_time(void **state UNUSED)
{
    uint64_t used_bytes = 0;

    stage.records = false;
    start(1);
    uint32_t site = site_in("a");
    for (int round = 0; round < 4; round++) {
        for (int i = 0; i < 40000; i++, stage.now_ns += GMD_SECOND)
            allocate(site, 1);
        if (round > 0)
            assert_int_equal(gmd_model_used_bytes(stage.model), used_bytes);
        used_bytes = gmd_model_used_bytes(stage.model);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STAGED(test_a_full_change_log_matches_the_naive_model),
        STAGED(test_a_thinned_change_log_is_exact_at_every_point_and_keeps_the_peak),
        STAGED(test_memory_is_flat_in_run_time),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
