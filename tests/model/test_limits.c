#include "proto/proto.h"
#include "tests/model/stage.h"

static void expect_refusal(int r)
{
    assert_int_equal(r, -EBADMSG);
    ask(QUERY(PS));
    assert_true(flag("/processes/0/complete"));
    assert_false(flag("/processes/1/complete"));
    assert_int_equal(number("/processes/1/gpus/0/allocated_bytes"), 10);
    ask(QUERY(DEVICES));
    assert_false(flag("/totals/complete"));

    assert_int_equal(try_snapshot(1, 10, 10, 1), 0);
    ask(QUERY(DEVICES));
    assert_true(flag("/totals/complete"));
}

static void test_a_bad_event_marks_only_its_own_process(void **state UNUSED)
{
    static char long_text[GMD_TEXT_MAX_BYTES + 2];
    uint32_t one = 1;

    start(1);
    start(2);
    allocate(site_in("a"), 10);
    memset(long_text, 'x', sizeof(long_text) - 1);
    Gmd__Hello other_image = hello();
    other_image.instance++;
    Gmd__GpuSample *negative = MESSAGE(GpuSample, gpu_sample, .gpu = 1, .graph_bytes = -2);
    Gmd__Event *events[] = {
        DEFINITION(TEXT, .id = 1, .text = long_text),
        DEFINITION(TEXT, .id = 9, .text = "a hole"),
        DEFINITION(TEXT, .id = 0, .text = "none"),
        DEFINITION(GPU, .id = 3, .gpu = MESSAGE(Gpu, gpu, GPU_A, "twice", 0)),
        DEFINITION(SITE, .id = 2, .site = MESSAGE(Site, site, 3, GMD__KIND__KIND_VMM, 0)),
        DEFINITION(SITE, .id = 2, .site = MESSAGE(Site, site, 1, (Gmd__Kind)99, 0)),
        DEFINITION(STACK, .id = 2, .stack = MESSAGE(Stack, stack, .n_module = 1, .module = &one)),
        DEFINITION(WORK, .id = 1, .work = MESSAGE(Work, work, .name = 5)),
        REPORT(HELLO, .hello = &other_image),
        REPORT(MEMORY, .memory = MESSAGE(MemoryBatch, memory_batch, .n_op = 1, .op = &one)),
        REPORT(ACTIVITY,
               .activity = MESSAGE(ActivityBatch, activity_batch, .n_work = 1, .work = &one)),
        REPORT(SAMPLE, .sample = MESSAGE(Sample, sample, .n_gpus = 1, .gpus = &negative)),
        REPORT(OOM, .oom = MESSAGE(Oom, oom, .site = 2)),
        STATUS(.kernel_state = (Gmd__KernelState)7),
    };
    for (size_t i = 0; i < GMD_COUNT(events); i++)
        expect_refusal(try_event(events[i]));

    expect_refusal(try_record(GMD__OP__OP_FREE, 1, 11));
    expect_refusal(try_record(GMD__OP__OP_ALLOCATE, 1, UINT64_MAX));
    expect_refusal(try_record(GMD__OP__OP_ALLOCATE, 2, 1));
    expect_refusal(try_record((Gmd__Op)3, 1, 1));
    expect_refusal(try_snapshot(1, 20, 10, 1));
    expect_refusal(try_snapshot(define_site(2, GMD__KIND__KIND_VMM, 0), 10, 10, 1));
}

static void test_a_claim_larger_than_the_card_marks_the_totals_incomplete(void **state UNUSED)
{
    start(1);
    allocate(site_in("a"), 500 * GIB);
    NVML({1, GIB});
    ask(QUERY(DEVICES));
    assert_true(flag("/devices/0/complete"));
    assert_false(flag("/devices/1/complete"));
}

static int fill_with_texts(size_t n)
{
    static char filler[8192];
    int r = 0;

    memset(filler, 'x', sizeof(filler) - 1);
    for (size_t i = 0; r == 0 && i < n; i++)
        r = try_event(DEFINITION(TEXT, .id = ++stage.n_texts, .text = filler));
    return r;
}

static void test_a_user_past_the_limit_harms_no_other(void **state UNUSED)
{
    struct gmd_model_options options = gmd_model_daemon_options();
    options.max_user_bytes = GMD_MIB;
    restart(options);

    start(1);
    assert_int_equal(fill_with_texts(100), 0);
    end();
    stage.uid = OWNER + 1;
    start(2);
    assert_int_equal(fill_with_texts(200), -EDQUOT);
    assert_non_null(strstr(stage.error.message, "1.0 MiB"));
    assert_int_equal(gmd_model_next_key(stage.model, 0), 1);

    /* The first user's ended process gives way to their running one. */
    stage.uid = OWNER;
    start(3);
    assert_int_equal(fill_with_texts(100), 0);
    ask(QUERY(PS, .all = true));
    assert_int_equal(length("/processes"), 2);
    assert_false(flag("/processes/0/complete"));
    assert_true(flag("/processes/1/complete"));
}

static void test_ended_processes_go_by_age_and_number(void **state UNUSED)
{
    struct gmd_model_options options = gmd_model_daemon_options();
    options.max_ended = 2;
    restart(options);

    start(1);
    for (uint32_t key = 2; key <= 5; key++, stage.now_ns += GMD_SECOND) {
        start(key);
        end();
    }
    assert_int_equal(gmd_model_next_key(stage.model, 1), 4);
    gmd_model_expire(stage.model, stage.now_ns + options.keep_ended_ns - 3 * GMD_SECOND / 2);
    assert_int_equal(gmd_model_next_key(stage.model, 0), 1);
    assert_int_equal(gmd_model_next_key(stage.model, 1), 5);
}

static void test_one_users_short_processes_do_not_push_out_anothers(void **state UNUSED)
{
    struct gmd_model_options options = gmd_model_daemon_options();
    options.max_ended = 8;
    restart(options);
    start(1);
    end();

    stage.uid = OWNER + 1;
    for (uint32_t key = 2; key < 40; key++) {
        start(key);
        end();
    }
    ask(QUERY(PS, .all = true));
    assert_int_equal(length("/processes"), 8);
    assert_int_equal(number("/processes/0/uid"), OWNER);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STAGED(test_a_bad_event_marks_only_its_own_process),
        STAGED(test_a_claim_larger_than_the_card_marks_the_totals_incomplete),
        STAGED(test_a_user_past_the_limit_harms_no_other),
        STAGED(test_ended_processes_go_by_age_and_number),
        STAGED(test_one_users_short_processes_do_not_push_out_anothers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
