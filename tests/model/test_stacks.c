#include "tests/model/stage.h"

#define INSTALLED(before, path) (before "/env/lib/python3.12/site-packages/" path)
#define DRIVER "/opt/libgpumem.so|on_exit", "/cuda/libcupti.so.13", "/lib/libcuda.so.580.1"

static void allocate_at(uint32_t stack, uint64_t bytes)
{
    allocate(define_site(1, GMD__KIND__KIND_ALLOCATION, stack), bytes);
}

static void test_the_users_line_comes_first_past_a_static_runtime(void **state UNUSED)
{
    start(1);
    allocate_at(STACK(DRIVER, "/app|libcudart_static_5f1a", "/app", "/app|cudaMalloc",
                      "/app|cudaError cudaMalloc<float>(float**)|/cuda/cuda_runtime.h|9",
                      "/app|cudaSetUp", "/app|main|/src/a.cu|12",
                      "/lib/libc.so.6|__libc_start_main", "/app|_start"),
                10);
    ask(QUERY(STACKS));
    assert_int_equal(length("/groups/0/frames"), 2);
    assert_string_equal(text("/groups/0/frames/0/function"), "cudaSetUp");
    assert_int_equal(number("/groups/0/frames/1/line"), 12);
    assert_string_equal(text("/groups/0/library"), "app");
    ask(QUERY(STACKS, .all_frames = true));
    assert_int_equal(length("/groups/0/frames"), 11);
}

static void test_folding_needs_no_frame_of_cuptis(void **state UNUSED)
{
    start(1);
    allocate_at(STACK("/lib/libcuda.so.580.1|cuMemAlloc_v2", "/app", "/app|cudaMalloc",
                      "/app|main|/src/a.cu|12"),
                30);
    allocate_at(STACK("/app", "/app|cudaMalloc", "/app|main|/src/a.cu|12"), 20);
    allocate_at(STACK("/lib/libcuda.so.580.1|cuMemAlloc_v2", "/app|direct|/src/a.cu|3"), 10);
    ask(QUERY(STACKS));
    assert_int_equal(length("/groups"), 2);
    assert_string_equal(text("/groups/0/name"), "main (a.cu:12)");
    assert_int_equal(number("/groups/0/bytes"), 50);
    assert_string_equal(text("/groups/1/name"), "direct (a.cu:3)");
    assert_string_equal(text("/groups/1/library"), "app");
}

static void test_with_no_symbols_a_frame_is_library_and_offset(void **state UNUSED)
{
    start(1);
    allocate_at(STACK(DRIVER, "/x/libmine.so", "/lib/libc.so.6", "/app"), 10);
    allocate_at(0, 5);
    ask(QUERY(STACKS));
    assert_string_equal(text("/groups/0/name"), "libmine.so+0x1003");
    assert_int_equal(length("/groups/0/frames"), 1);
    assert_null(at("/groups/0/frames/0/function"));
    assert_string_equal(text("/groups/1/name"), "(no stack)");
}

static void test_a_python_job_is_named_by_the_users_line(void **state UNUSED)
{
    start(1);
    allocate_at(STACK(DRIVER, INSTALLED("", "torch/lib/libc10_cuda.so"),
                      INSTALLED("", "torch/lib/libtorch_cpu.so|at::empty"),
                      "/env/bin/python3.12|cfunction_call",
                      INSTALLED("py|forward|", "torch/nn/linear.py|3"),
                      "py|step|/home/u/train.py|42", "py|run|/env/lib/python3.12/runpy.py|8"),
                20);
    allocate_at(STACK(DRIVER, INSTALLED("", "torch/lib/libc10_cuda.so"),
                      INSTALLED("py|relu|", "torch/f.py|5"), "py|step|/home/u/train.py|42"),
                10);
    allocate_at(
        STACK(DRIVER, INSTALLED("", "nvidia/lib/libcublas.so.13"), "py|step|/home/u/train.py|42"),
        8);
    allocate_at(STACK(DRIVER, INSTALLED("", "torch/lib/libtorch_cuda.so|ncclCudaCalloc"),
                      INSTALLED("py|init|", "torch/d.py|5"),
                      INSTALLED("py|load|", "vllm/worker.py|7"), "py|<module>|/env/bin/vllm|8"),
                4);

    ask(QUERY(STACKS));
    assert_int_equal(length("/groups"), 3);
    assert_string_equal(text("/groups/0/name"), "step (train.py:42)");
    assert_int_equal(number("/groups/0/bytes"), 30);
    assert_int_equal(length("/groups/0/frames"), 1);
    assert_string_equal(text("/groups/0/frames/0/language"), "python");
    assert_true(flag("/caching_allocator"));
    assert_false(flag("/groups/1/caching_allocator"));
    assert_string_equal(text("/groups/2/name"), "load (worker.py:7)");

    ask(QUERY(STACKS, .by = GMD__GROUPING__GROUPING_LIBRARY));
    assert_string_equal(text("/groups/0/name"), "PyTorch allocator");
    assert_string_equal(text("/groups/1/name"), "cuBLAS");
    assert_string_equal(text("/groups/2/name"), "NCCL");
}

static void test_a_backward_pass_is_named_by_its_step(void **state UNUSED)
{
    start(1);
    allocate_at(STACK(DRIVER, "/x/libc10_cuda.so", "/x/libtorch_cpu.so|at::empty",
                      "/x/libtorch_cpu.so|torch::autograd::generated::MmBackward0::apply()",
                      "/x/libtorch_cpu.so|torch::autograd::Engine::thread_main()"),
                10);
    ask(QUERY(STACKS));
    assert_int_equal(length("/groups/0/frames"), 2);
    assert_string_equal(text("/groups/0/frames/0/function"),
                        "torch::autograd::generated::MmBackward0::apply()");
    assert_string_equal(text("/groups/0/library"), "PyTorch allocator");
}

static void test_peaks_of_two_gpus_are_not_called_one_moment(void **state UNUSED)
{
    start(1);
    allocate(site_in("a"), 10);
    ask(QUERY(STACKS, .at = GMD__MOMENT__MOMENT_PEAK));
    assert_true(flag("/exact_time"));
    allocate(define_site(2, GMD__KIND__KIND_ARRAY, 0), 5);
    ask(QUERY(STACKS, .at = GMD__MOMENT__MOMENT_PEAK));
    assert_false(flag("/exact_time"));
    assert_int_equal(number("/bytes"), 15);
}

static void test_memory_that_a_context_reclaimed_is_still_a_leak(void **state UNUSED)
{
    start(1);
    uint32_t tidy = site_in("tidy");
    uint32_t leaky = site_in("leaky");
    allocate(tidy, 50);
    allocate(leaky, 7);
    allocate(leaky, 9);
    assert_int_equal(try_record(GMD__OP__OP_RECLAIM, leaky, 7), 0);
    assert_int_equal(try_ask(QUERY(STACKS, .at = GMD__MOMENT__MOMENT_EXIT)), -ENODATA);
    goodbye(0);
    release(tidy, 50);
    assert_int_equal(try_record(GMD__OP__OP_RECLAIM, leaky, 9), 0);
    end();

    ask(QUERY(LEAKS));
    assert_string_equal(text("/verdict"), "exited");
    assert_int_equal(length("/groups"), 1);
    assert_string_equal(text("/groups/0/name"), "leaky (app.c:1)");
    assert_int_equal(number("/groups/0/reclaimed_bytes"), 16);
    ask(QUERY(STACKS, .at = GMD__MOMENT__MOMENT_EXIT));
    assert_int_equal(number("/bytes"), 9);
}

static void test_a_killed_job_has_no_leaks(void **state UNUSED)
{
    start(1);
    allocate(site_in("a"), 50);
    end();
    ask(QUERY(LEAKS));
    assert_string_equal(text("/verdict"), "killed");
    assert_int_equal(length("/groups"), 0);
}

static void run_growth_patterns(size_t history_points)
{
    struct gmd_model_options options = gmd_model_daemon_options();
    options.history_points = history_points;
    restart(options);
    start(1);
    uint32_t climb = site_in("climb");
    uint32_t late = site_in("late");
    uint32_t warm_up = site_in("warm_up");
    uint32_t saws[] = {site_in("fast_saw"), site_in("slow_saw")};
    const int periods[] = {37, 1100};

    for (int step = 1; step <= 3200; step++) {
        stage.now_ns += GMD_SECOND / 10;
        allocate(climb, MIB);
        allocate(climb, GIB);
        release(climb, GIB);
        if (step > 2000)
            allocate(late, 1000);
        if (step < 2000)
            allocate(warm_up, MIB);
        for (size_t i = 0; i < GMD_COUNT(saws); i++) {
            allocate(saws[i], MIB);
            for (int j = 0; step % periods[i] == 0 && j < periods[i]; j++)
                release(saws[i], MIB);
        }
    }
    ask(QUERY(LEAKS));
    assert_string_equal(text("/verdict"), "running");
    assert_int_equal(length("/groups"), 2);
    assert_string_equal(text("/groups/0/name"), "climb (app.c:1)");
    assert_in_range(number("/groups/0/bytes_per_second"), 9 * MIB, 11 * MIB);
    assert_string_equal(text("/groups/1/name"), "late (app.c:1)");
    assert_in_range(number("/groups/1/bytes_per_second"), 8000, 12000);
}

static void test_steady_growth_is_a_leak_but_no_plateau_or_sawtooth(void **state UNUSED)
{
    run_growth_patterns(1000000);
    run_growth_patterns(2048);
}

static void test_since_skips_the_warm_up(void **state UNUSED)
{
    start(1);
    uint32_t site = site_in("a");
    for (int i = 0; i < 100; i++, stage.now_ns += GMD_SECOND)
        allocate(site, MIB);
    stage.now_ns += 5 * GMD_SECOND;
    ask(QUERY(LEAKS));
    assert_int_equal(length("/groups"), 1);
    ask(QUERY(LEAKS, .since_elapsed_ns = 100 * GMD_SECOND));
    assert_int_equal(length("/groups"), 0);
    assert_int_equal(try_ask(QUERY(LEAKS, .since_elapsed_ns = 200 * GMD_SECOND)), -ENODATA);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STAGED(test_the_users_line_comes_first_past_a_static_runtime),
        STAGED(test_folding_needs_no_frame_of_cuptis),
        STAGED(test_with_no_symbols_a_frame_is_library_and_offset),
        STAGED(test_a_python_job_is_named_by_the_users_line),
        STAGED(test_a_backward_pass_is_named_by_its_step),
        STAGED(test_peaks_of_two_gpus_are_not_called_one_moment),
        STAGED(test_memory_that_a_context_reclaimed_is_still_a_leak),
        STAGED(test_a_killed_job_has_no_leaks),
        STAGED(test_steady_growth_is_a_leak_but_no_plateau_or_sawtooth),
        STAGED(test_since_skips_the_warm_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
