#include <stdio.h>
#include <stdlib.h>

#include "proto/proto.h"
#include "tests/model/stage_tensors.h"

static void fail_at(uint32_t site, uint64_t bytes)
{
    Gmd__GpuSample sample = gpu_sample(GIB, 0);
    uint64_t time_ns = stage.now_ns;

    NVML({stage.key, GIB + 501 * MIB}, {8, 70 * GIB}, {9, -1});
    play(REPORT(OOM, .oom = MESSAGE(Oom, oom, 1, time_ns, site, bytes, 2, &sample)));
}

static void expect_outcome(const char *outcome)
{
    ask(QUERY(OOMS, .selector = by_pid(PID_BASE + stage.key)));
    assert_string_equal(text("/ooms/0/outcome"), outcome);
}

static void check_report(void)
{
    ask(QUERY(OOMS));
    assert_int_equal(length("/ooms"), 1);
    assert_int_equal(number("/ooms/0/count"), 4);
    assert_string_equal(text("/ooms/0/gpu"), GPU_A);
    assert_string_equal(text("/ooms/0/outcome"), "fatal");
    assert_int_equal(number("/ooms/0/requested_bytes"), 20 * GIB);
    assert_int_equal(number("/ooms/0/breakdown_bytes/unexplained"), MIB);
    assert_string_equal(text("/ooms/0/frames/0/function"), "grow");
    assert_string_equal(text("/ooms/0/largest/0/name"), "weights (app.c:1)");
    assert_int_equal(number("/ooms/0/largest/0/bytes"), GIB);
    assert_string_equal(text("/ooms/0/holders/0/command"), "neighbour");
    assert_false(flag("/ooms/0/holders/0/traced"));
    assert_int_equal(number("/ooms/0/holders/2/pid"), 109);
    assert_null(at("/ooms/0/holders/2/bytes"));

    stage.viewer.uid = OWNER + 1;
    ask(QUERY(OOMS));
    assert_null(at("/ooms/0/frames"));
    assert_null(at("/ooms/0/largest"));
    stage.viewer.uid = OWNER;
}

static void test_a_report_names_every_holder_and_outlives_its_process(void **state UNUSED)
{
    identify(8, "neighbour");
    start(1);
    uint32_t weights = site_in("weights");
    uint32_t grow = site_in("grow");
    allocate(weights, GIB);
    fail_at(grow, 20 * GIB);
    fail_at(grow, 20 * GIB);
    release(weights, GIB);
    end();
    check_report();
    check_round_trip();

    gmd_model_expire(stage.model, UINT64_MAX);
    assert_int_equal(try_ask(QUERY(SHOW, .selector = by_pid(101))), -ESRCH);
    check_report();
    ask(QUERY(PS, .all = true));
    assert_int_equal(length("/processes"), 1);
}

static void check_same_once_forgotten(void)
{
    ask(QUERY(OOMS));
    char *before = strndup((const char *)stage.text.data, stage.text.size_bytes);

    gmd_model_expire(stage.model, UINT64_MAX);
    assert_int_equal(gmd_model_next_key(stage.model, 0), 0);
    ask(QUERY(OOMS));
    assert_int_equal(stage.text.size_bytes, strlen(before));
    assert_memory_equal(stage.text.data, before, strlen(before));
    free(before);
}

static void test_a_forgotten_process_keeps_its_largest_groups(void **state UNUSED)
{
    const char *const functions[] = {"a", "b", "c", "d", "e", "f", "a"};

    start(1);
    for (size_t i = 0; i < GMD_COUNT(functions); i++)
        allocate(site_in(functions[i]), (i + 1) * MIB);
    play(DEFINITION(REGION, .id = 1, .region = MESSAGE(Region, region, .name = "solve")));
    play(DEFINITION(LABEL, .id = 1, .label = "matrix"));
    play(DEFINITION(SITE, .id = ++stage.n_sites,
                    .site = MESSAGE(Site, site, .gpu = 1, .kind = GMD__KIND__KIND_ALLOCATION,
                                    .region = 1, .label = 1)));
    allocate(stage.n_sites, GIB);
    fail_at(site_in("grow"), 20 * GIB);
    end();

    check_same_once_forgotten();
    assert_int_equal(length("/ooms/0/largest"), 5);
    assert_string_equal(text("/ooms/0/largest/0/region/0"), "solve");
    assert_string_equal(text("/ooms/0/largest/0/label"), "matrix");
    assert_int_equal(number("/ooms/0/largest/1/bytes"), 8 * MIB);
}

static void test_a_forgotten_pytorch_job_keeps_its_verdict_and_tensors(void **state UNUSED)
{
    Gmd__TorchGpu *held =
        MESSAGE(TorchGpu, torch_gpu, .gpu = 1, .tensor_bytes = GIB, .peak_tensor_bytes = GIB);

    start(1);
    allocate(define_site(1, GMD__KIND__KIND_TENSOR, STACK("py|step|/src/train.py|7")), GIB);
    fail_at(site_in("grow"), 90 * GIB);
    play(
        REPORT(TORCH_OOM, .torch_oom = MESSAGE(TorchOom, torch_oom, .held = held,
                                               .time_ns = stage.now_ns, .requested_bytes = 90 * GIB,
                                               .total_bytes = 80 * GIB, .has_lines = true)));
    end();
    check_round_trip();

    check_same_once_forgotten();
    assert_string_equal(text("/ooms/0/torch/verdict"), "tensors");
    assert_string_equal(text("/ooms/0/largest_tensors/0/name"), "step (train.py:7)");
}

static void test_a_forgotten_job_keeps_its_roles_its_growth_and_its_advice(void **state UNUSED)
{
    Gmd__TorchGpu *held = MESSAGE(TorchGpu, torch_gpu, .gpu = 1, .tensor_bytes = 80 * GIB,
                                  .peak_tensor_bytes = 80 * GIB);
    struct small_group small = start_torch(1);
    uint32_t leak = tensor_site(ROLE(ACTIVATIONS), STACK("py|step|/src/train.py|7"));

    resize(&small, GIB);
    allocate(tensor_site(ROLE(WEIGHTS), 0), 19 * GIB);
    for (int i = 0; i < 60; i++) {
        stage.now_ns += GMD_SECOND;
        allocate(leak, GIB);
    }
    fail_at(site_in("grow"), GIB);
    play(REPORT(TORCH_OOM, .torch_oom = MESSAGE(TorchOom, torch_oom, .held = held,
                                                .time_ns = stage.now_ns, .requested_bytes = GIB,
                                                .total_bytes = 80 * GIB, .has_lines = true)));
    end();
    check_round_trip();

    check_same_once_forgotten();
    assert_int_equal(number("/ooms/0/roles/activations"), 60 * GIB);
    assert_int_equal(number("/ooms/0/roles/small_tensor_bytes"), GIB);
    assert_string_equal(text("/ooms/0/growing/0/name"), "step (train.py:7)");
    assert_string_equal(text("/ooms/0/advice/0/change"), "growth");
    assert_string_equal(text("/ooms/0/advice/1/change"), "weights");
}

static void test_a_forgotten_process_gives_up_huge_stacks(void **state UNUSED)
{
    static char frame[GMD_NAME_MAX_BYTES];
    const char *frames[GMD_STACK_MAX_FRAMES + 1] = {NULL};

    start(1);
    for (int site = 0; site < 5; site++) {
        snprintf(frame, sizeof(frame), "py|f%0200d|/src/app.py|1", site);
        for (size_t i = 0; i < GMD_STACK_MAX_FRAMES; i++)
            frames[i] = frame;
        allocate(define_site(1, GMD__KIND__KIND_ALLOCATION, define_stack(frames)), MIB);
    }
    fail_at(site_in("grow"), 20 * GIB);
    end();
    ask(QUERY(OOMS));
    assert_int_equal(length("/ooms/0/largest"), 5);

    gmd_model_expire(stage.model, UINT64_MAX);
    ask(QUERY(OOMS));
    assert_int_equal(number("/ooms/0/requested_bytes"), 20 * GIB);
    assert_null(at("/ooms/0/frames"));
    assert_null(at("/ooms/0/largest"));
}

static void test_only_a_real_success_or_a_clean_exit_is_a_recovery(void **state UNUSED)
{
    start(1);
    fail_at(site_in("a"), GIB);
    allocate(site_in("small"), MIB);
    allocate(define_site(2, GMD__KIND__KIND_ALLOCATION, 0), GIB);
    expect_outcome("pending");
    allocate(site_in("elsewhere"), GIB);
    expect_outcome("recovered");
    fail_at(1, GIB);
    expect_outcome("pending");
    allocate(1, MIB);
    end();
    expect_outcome("recovered");

    for (int status = 0; status < 2; status++) {
        start(2 + (uint32_t)status);
        fail_at(site_in("a"), GIB);
        goodbye(status);
        end();
        expect_outcome(status ? "fatal" : "recovered");
    }
}

static void test_a_late_burst_keeps_the_details_and_sees_the_recovery(void **state UNUSED)
{
    start(1);
    uint32_t site = site_in("probe");
    fail_at(site, 90 * GIB);
    uint64_t last_failure_ns = stage.now_ns;
    allocate(site, GIB);
    play(REPORT(OOM, .oom = MESSAGE(Oom, oom, 0, last_failure_ns, site, 2 * GIB, 500, NULL)));

    expect_outcome("recovered");
    assert_int_equal(number("/ooms/0/count"), 502);
    assert_int_equal(number("/ooms/0/breakdown_bytes/unexplained"), MIB);
}

static void test_a_retry_from_another_line_is_the_same_failure(void **state UNUSED)
{
    start(1);
    fail_at(site_in("first_try"), GIB);
    fail_at(site_in("second_try"), GIB);
    fail_at(site_in("other_size"), 2 * GIB);
    ask(QUERY(OOMS));
    assert_int_equal(length("/ooms"), 2);
    assert_int_equal(number("/ooms/0/count"), 4);
}

static void test_a_stale_reading_gives_no_remainder(void **state UNUSED)
{
    Gmd__GpuSample sample = gpu_sample(GIB, 0);

    start(1);
    NVML({1, 500 * MIB});
    allocate(site_in("a"), GIB);
    play(REPORT(OOM, .oom = MESSAGE(Oom, oom, 0, stage.now_ns, 1, GIB, 1, &sample)));
    ask(QUERY(OOMS));
    assert_null(at("/ooms/0/breakdown_bytes/unexplained"));
}

static void test_reports_are_bounded_and_the_first_is_kept(void **state UNUSED)
{
    start(1);
    for (uint64_t i = 1; i <= 40; i++)
        fail_at(site_in("a"), i);
    ask(QUERY(OOMS));
    assert_int_equal(length("/ooms"), 16);
    assert_int_equal(number("/n_dropped"), 24);
    assert_int_equal(number("/ooms/0/requested_bytes"), 1);
    assert_int_equal(number("/ooms/15/requested_bytes"), 40);
}

static void test_one_users_failures_do_not_push_out_anothers(void **state UNUSED)
{
    for (uint32_t key = 10; key < 200; key++) {
        start(key);
        fail_at(site_in("a"), GIB);
        end();
        gmd_model_expire(stage.model, UINT64_MAX);
        stage.uid = OWNER + 1;
    }
    ask(QUERY(OOMS));
    assert_int_equal(length("/ooms"), 64);
    assert_int_equal(number("/ooms/0/uid"), OWNER);
}

static void test_a_program_that_goes_on_with_less_has_recovered(void **state UNUSED)
{
    for (uint32_t launches = 0; launches < 2; launches++) {
        start(1 + launches);
        uint32_t small = site_in("small");
        uint32_t work = define_work(GMD__WORK_TYPE__WORK_TYPE_KERNEL, 1, "k", 0);
        fail_at(site_in("workspace"), 30 * GIB);
        allocate(small, GIB);
        launch(work, 1);
        stage.now_ns += 3600 * GMD_SECOND;
        expect_outcome("pending");

        if (launches)
            launch(work, 1);
        else
            allocate(small, MIB);
        goodbye(1);
        end();
        expect_outcome("recovered");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STAGED(test_a_report_names_every_holder_and_outlives_its_process),
        STAGED(test_a_forgotten_process_keeps_its_largest_groups),
        STAGED(test_a_forgotten_pytorch_job_keeps_its_verdict_and_tensors),
        STAGED(test_a_forgotten_job_keeps_its_roles_its_growth_and_its_advice),
        STAGED(test_a_forgotten_process_gives_up_huge_stacks),
        STAGED(test_only_a_real_success_or_a_clean_exit_is_a_recovery),
        STAGED(test_a_late_burst_keeps_the_details_and_sees_the_recovery),
        STAGED(test_a_retry_from_another_line_is_the_same_failure),
        STAGED(test_a_stale_reading_gives_no_remainder),
        STAGED(test_reports_are_bounded_and_the_first_is_kept),
        STAGED(test_one_users_failures_do_not_push_out_anothers),
        STAGED(test_a_program_that_goes_on_with_less_has_recovered),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
