/*
 * Seeded random jobs, against a naive model that sees each change as it is made. Members start and
 * exit at any time, and their records come late, in any order of members and in any portions.
 */
#include "tests/model/jobs/members.h"

#include <stdio.h>

#define N_SEEDS 150U
#define N_MEMBERS 6U
#define N_ROUNDS 12U
#define MAX_STEPS 8000U /* In a round: enough to fill a queue. */
#define MAX_HELD 8U
#define N_SUMS 3U /* The total, and then by site. */

struct record {
    uint32_t site; /* 0 for the Goodbye. */
    int64_t bytes;
    uint64_t time_ns;
};

struct member {
    bool has_joined;
    bool has_exited;
    struct record held[MAX_HELD];
    size_t n_held;
    struct record unsent[2 * MAX_STEPS];
    size_t n_made;
    size_t n_sent;
};

static struct {
    uint64_t seed;
    struct member members[N_MEMBERS];
    int64_t bytes[N_SUMS];
    int64_t peak_bytes[N_SUMS];
    uint64_t peak_ns;
} naive;

static uint64_t below(uint64_t bound)
{
    return random_below(&naive.seed, bound);
}

static void count(uint32_t site, int64_t bytes)
{
    naive.bytes[0] += bytes;
    naive.bytes[site] += bytes;
    if (naive.bytes[0] > naive.peak_bytes[0])
        naive.peak_ns = stage.now_ns;
    for (size_t i = 0; i < N_SUMS; i++)
        naive.peak_bytes[i] = GMD_MAX(naive.peak_bytes[i], naive.bytes[i]);
}

static void act(uint32_t key, bool exits)
{
    struct member *member = &naive.members[key - 1];
    if (member->has_exited)
        return;
    if (!member->has_joined)
        join(key, "a");
    member->has_joined = true;

    struct record record = {.time_ns = stage.now_ns += 1 + below(1000)};
    if (exits) {
        member->has_exited = true;
        for (size_t i = 0; i < member->n_held; i++)
            count(member->held[i].site, -member->held[i].bytes);
    } else if (below(MAX_HELD) < member->n_held) {
        struct record *freed = &member->held[below(member->n_held)];
        record.site = freed->site;
        record.bytes = -freed->bytes;
        *freed = member->held[--member->n_held];
    } else {
        record.site = below(2) ? ON_A : ON_B;
        record.bytes = 1 + (int64_t)below(GIB);
        member->held[member->n_held++] = record;
    }
    if (!exits)
        count(record.site, record.bytes);
    member->unsent[member->n_made++] = record;
}

static void send_records(uint32_t key, size_t n_records)
{
    struct member *member = &naive.members[key - 1];

    for (; n_records > 0 && member->n_sent < member->n_made; n_records--) {
        const struct record *record = &member->unsent[member->n_sent++];
        if (record->site) {
            change_at(key, record->site, record->bytes, record->time_ns);
            continue;
        }
        stage.key = key;
        play(REPORT(GOODBYE, .goodbye = MESSAGE(Goodbye, goodbye, .time_ns = record->time_ns)));
        end();
    }
}

/* A second, in which what was made may be sent both before and after the daemon's tick. */
static void play_round(uint64_t max_steps)
{
    for (uint64_t n = below(max_steps); n > 0; n--) {
        uint32_t key = 1 + (uint32_t)below(N_MEMBERS);
        act(key, below(N_ROUNDS * max_steps / 3) == 0);
        if (below(50) > 0)
            continue;
        send_records(1 + (uint32_t)below(N_MEMBERS), below(100));
        ask(QUERY(JOBS, .all = true));
        assert_in_range(number("/jobs/0/peak_allocated_bytes"), 0, naive.peak_bytes[0]);
    }
    pass(1);
    for (uint32_t i = 0, first = (uint32_t)below(N_MEMBERS); i < N_MEMBERS; i++) {
        uint32_t index = (first + i) % N_MEMBERS;
        send_records(index + 1, SIZE_MAX);
        naive.members[index].n_made = naive.members[index].n_sent = 0;
    }
}

static void expect_naive_figures(void)
{
    char pointer[64];

    expect_peak(naive.peak_bytes[0], NULL);
    assert_int_equal(number("/jobs/0/allocated_bytes"), naive.bytes[0]);
    double error = seconds("/jobs/0/peak_time") - UNIX_SECONDS - (double)naive.peak_ns / 1e9;
    assert_true(error > -1e-6 && error < 1e-6);
    for (size_t i = 0; i < 2; i++) {
        snprintf(pointer, sizeof(pointer), "/jobs/0/gpus/%zu/uuid", i);
        uint32_t site = strcmp(text(pointer), GPU_A) == 0 ? ON_A : ON_B;
        snprintf(pointer, sizeof(pointer), "/jobs/0/gpus/%zu/peak_allocated_bytes", i);
        assert_int_equal(number(pointer), naive.peak_bytes[site]);
    }
}

static void test_the_peak_is_the_naive_one_live_and_from_a_capture(UNUSED void **state)
{
    for (uint64_t seed = 1; seed <= N_SEEDS; seed++) {
        print_message("seed %u\n", (unsigned)seed);
        memset(&naive, 0, sizeof(naive));
        naive.seed = seed;
        restart(gmd_model_daemon_options());
        act(1, false);
        for (unsigned round = 0; round < N_ROUNDS; round++)
            play_round(seed % 30 ? 100 : MAX_STEPS);
        pass(3);
        expect_naive_figures();
        replay();
        expect_naive_figures();
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STAGED(test_the_peak_is_the_naive_one_live_and_from_a_capture),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
