/* Regions and labels in the model. The stage checks after each test that a dump keeps them. */
#include <stdio.h>

#include "model/state/state.h"
#include "tests/model/stage.h"

#define BY(GROUPING, ...) QUERY(STACKS, .by = GMD__GROUPING__GROUPING_##GROUPING, __VA_ARGS__)
#define REGION(number, outer, text)                                                                \
    DEFINITION(REGION, .id = (number),                                                             \
               .region = MESSAGE(Region, region, .parent = (outer), .name = (text)))

static uint32_t site_at(uint32_t gpu, uint32_t region, uint32_t label)
{
    play(DEFINITION(SITE, .id = ++stage.n_sites,
                    .site = MESSAGE(Site, site, .gpu = gpu, .kind = GMD__KIND__KIND_ALLOCATION,
                                    .region = region, .label = label)));
    return stage.n_sites;
}

static int try_label(uint32_t op, uint32_t from, uint32_t to, uint64_t bytes)
{
    uint64_t zero = 0;
    return try_event(
        REPORT(MEMORY, .memory = MESSAGE(MemoryBatch, memory_batch, .base_ns = stage.now_ns,
                                         .n_delta_ns = 1, .delta_ns = &zero, .n_op = 1, .op = &op,
                                         .n_site = 1, .site = &to, .n_bytes = 1, .bytes = &bytes,
                                         .n_address_delta = 1, .address_delta = (int64_t *)&zero,
                                         .n_from_site = from != 0, .from_site = &from)));
}

static int try_span(uint32_t region)
{
    uint32_t thread = 7;
    uint64_t start_ns = stage.now_ns;
    uint64_t duration_ns = 5;
    return try_event(
        REPORT(SPANS, .spans = MESSAGE(SpanBatch, span_batch, .n_region = 1, .region = &region,
                                       .n_thread = 1, .thread = &thread, .n_start_ns = 1,
                                       .start_ns = &start_ns, .n_duration_ns = 1,
                                       .duration_ns = &duration_ns)));
}

static void begin(void)
{
    start(1);
    play(REGION(1, 0, "outer"));
    play(REGION(2, 1, "inner"));
    play(REGION(3, 0, "beside"));
    play(DEFINITION(LABEL, .id = 1, .label = "mesh"));
}

static int64_t max_of(const char *name)
{
    char pointer[64];

    for (size_t i = 0; i < length("/groups"); i++) {
        snprintf(pointer, sizeof(pointer), "/groups/%zu/name", i);
        if (strcmp(text(pointer), name) != 0)
            continue;
        snprintf(pointer, sizeof(pointer), "/groups/%zu/max_bytes", i);
        return number(pointer);
    }
    return 0;
}

static void test_maxima_outlive_thinning(UNUSED void **state)
{
    struct gmd_model_options options = gmd_model_daemon_options();
    options.history_points = 64;
    restart(options);
    begin();

    uint32_t sites[] = {site_at(1, 1, 0), site_at(1, 2, 0), site_at(1, 2, 1), site_at(1, 3, 1)};
    int64_t held[GMD_COUNT(sites)] = {0};
    int64_t most[4] = {0};
    uint64_t seed = 1;
    for (int step = 0; step < 20000; step++) {
        size_t i = random_below(&seed, GMD_COUNT(sites));
        if (held[i])
            release(sites[i], (uint64_t)held[i]);
        held[i] = held[i] ? 0 : 1 + (int64_t)random_below(&seed, 1000000);
        if (held[i])
            allocate(sites[i], (uint64_t)held[i]);

        int64_t sums[] = {held[0], held[1] + held[2], held[0] + held[1] + held[2],
                          held[2] + held[3]};
        for (size_t j = 0; j < GMD_COUNT(sums); j++)
            most[j] = GMD_MAX(most[j], sums[j]);
    }

    ask(BY(REGION, .depth = 0));
    assert_int_equal(max_of("outer"), most[0]);
    assert_int_equal(max_of("outer/inner"), most[1]);
    assert_true(flag("/groups/0/max_exact"));
    ask(BY(REGION, .depth = 1));
    assert_int_equal(max_of("outer"), most[2]);
    ask(BY(LABEL, .depth = 0));
    assert_int_equal(max_of("mesh"), most[3]);
}

static void test_a_maximum_over_two_gpus_is_not_exact(UNUSED void **state)
{
    begin();
    uint32_t first = site_at(1, 1, 0);
    allocate(first, 10);
    release(first, 10);
    allocate(site_at(2, 1, 0), 20);

    ask(BY(REGION, .depth = 0));
    assert_int_equal(max_of("outer"), 30);
    assert_false(flag("/groups/0/max_exact"));
}

static void test_a_label_counts_from_the_allocation_on(UNUSED void **state)
{
    begin();
    uint32_t plain = site_at(1, 1, 0);
    uint32_t mesh = site_at(1, 1, 1);
    allocate(plain, 100);
    assert_int_equal(try_label(GMD__OP__OP_LABEL_AT_PEAK, plain, mesh, 100), 0);
    release(mesh, 100);

    ask(BY(LABEL, .at = GMD__MOMENT__MOMENT_PEAK));
    assert_int_equal(length("/groups"), 1);
    assert_string_equal(text("/groups/0/label"), "mesh");
    assert_int_equal(number("/groups/0/bytes"), 100);
    ask(BY(REGION, .depth = 0));
    assert_int_equal(max_of("outer"), 100);
}

static void test_what_cannot_be_is_refused(UNUSED void **state)
{
    begin();
    uint32_t plain = site_at(1, 1, 0);
    uint32_t mesh = site_at(1, 1, 1);
    allocate(mesh, 500);
    release(mesh, 500);
    allocate(plain, 100);

    assert_int_equal(try_label(GMD__OP__OP_LABEL, plain, mesh, 101), -EBADMSG);
    assert_int_equal(try_label(GMD__OP__OP_LABEL_AT_PEAK, plain, mesh, 100), -EBADMSG);
    assert_int_equal(try_label(GMD__OP__OP_LABEL, plain, site_at(2, 1, 1), 100), -EBADMSG);
    assert_int_equal(try_label(GMD__OP__OP_LABEL, 0, mesh, 100), -EBADMSG);
    assert_int_equal(try_span(4), -EBADMSG);
    assert_int_equal(try_event(REGION(4, 4, "its own parent")), -EBADMSG);
    for (uint32_t id = 4; id < 3 + GMD_REGION_MAX_DEPTH; id++)
        play(REGION(id, id - 1, "deep"));
    assert_int_equal(
        try_event(REGION(3 + GMD_REGION_MAX_DEPTH, 2 + GMD_REGION_MAX_DEPTH, "deeper")), -EBADMSG);
}

static int apply_to(void *model, const Gmd__Event *event)
{
    return gmd_model_apply(model, event, &stage.error);
}

static void test_the_newest_spans_are_kept_and_dumped(UNUSED void **state)
{
    struct gmd_model_options options = gmd_model_file_options();
    struct gmd_model *copy;
    Gmd__Node node = GMD__NODE__INIT;

    begin();
    for (int i = 0; i < 10000; i++)
        assert_int_equal(try_span(i == 9999 ? 3 : 1), 0);
    assert_int_equal(gmd_model_new(&copy, &options), 0);
    assert_int_equal(apply_to(copy, EVENT(NODE, .node = &node)), 0);
    assert_int_equal(gmd_model_dump_process(stage.model, 1, 0, apply_to, copy), 0);

    const struct gmd_proc *proc = gmd_model_find(copy, 1);
    assert_in_range(proc->spans.kept.n, 2048, 4096);
    assert_int_equal(proc->spans.kept.n + proc->spans.n_dropped, 10000);
    assert_int_equal(proc->spans.kept.items[proc->spans.kept.n - 1].region, 3);
    assert_int_equal(proc->spans.kept.items[0].duration_ns, 5);
    gmd_model_free(copy);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STAGED(test_maxima_outlive_thinning),
        STAGED(test_a_maximum_over_two_gpus_is_not_exact),
        STAGED(test_a_label_counts_from_the_allocation_on),
        STAGED(test_what_cannot_be_is_refused),
        STAGED(test_the_newest_spans_are_kept_and_dumped),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
