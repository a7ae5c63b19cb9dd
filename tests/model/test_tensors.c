#include "model/state/change_log.h"
#include "tests/model/stage_tensors.h"

#define ON GMD__TORCH_STATE__TORCH_STATE_ON
#define AT_PEAK .at = GMD__MOMENT__MOMENT_PEAK

/* It peaks at 703 MiB, and ends with 301. */
static void train(uint32_t key)
{
    struct small_group small = start_torch(key);
    uint32_t build = STACK("py|build|train.py|1");
    uint32_t made = tensor_site(ROLE(OTHER), build);
    uint32_t weights = tensor_site(ROLE(WEIGHTS), build);
    uint32_t saved = tensor_site(ROLE(ACTIVATIONS), STACK("py|forward|train.py|2"));
    uint32_t state = tensor_site(ROLE(OPTIMIZER), STACK("py|step|train.py|3"));

    allocate(made, 100 * MIB);
    resize(&small, 3 * MIB);
    allocate(saved, 600 * MIB);
    release(saved, 600 * MIB);
    resize(&small, MIB);
    relabel(made, weights, 100 * MIB, true);
    allocate(state, 200 * MIB);
}

static void test_exact_tensors_have_a_true_peak_with_roles(void **state UNUSED)
{
    train(1);
    stage.now_ns += 60 * GMD_SECOND;
    ask(TENSORS(STACKS, AT_PEAK));
    assert_int_equal(number("/bytes"), 703 * MIB);
    assert_true(flag("/exact_time") && !flag("/sampled") && flag("/torch/exact"));
    assert_string_equal(text("/groups/2/name"), "(tensors under 1 MiB)");
    assert_true(flag("/groups/2/tensors"));
    assert_null(at("/groups/2/count"));
    ask(TENSORS(STACKS));
    assert_true(flag("/exact_time"));

    ask(QUERY(SHOW));
    assert_int_equal(number("/gpus/0/torch/peak_roles/weights"), 100 * MIB);
    assert_int_equal(number("/gpus/0/torch/peak_roles/activations"), 600 * MIB);
    assert_int_equal(number("/gpus/0/torch/peak_roles/other"), 3 * MIB);
    assert_int_equal(number("/gpus/0/torch/roles/optimizer"), 200 * MIB);
    assert_int_equal(number("/gpus/0/torch/roles/small_tensor_bytes"), MIB);
}

#define BY_ROLE .by = GMD__GROUPING__GROUPING_ROLE

static void test_tensors_are_grouped_by_role_at_any_moment(void **state UNUSED)
{
    train(1);
    ask(TENSORS(STACKS, BY_ROLE, AT_PEAK));
    assert_string_equal(text("/groups/0/name"), "activations");
    assert_string_equal(text("/groups/1/name"), "weights");
    assert_string_equal(text("/groups/2/name"), "other");
    assert_null(at("/groups/2/count"));
    assert_int_equal(number("/roles/small_tensor_bytes"), 3 * MIB);

    stage.now_ns += 10 * GMD_SECOND;
    allocate(stage.n_sites, GIB);
    ask(TENSORS(STACKS, BY_ROLE, .at = GMD__MOMENT__MOMENT_TIME, .at_elapsed_ns = GMD_SECOND));
    assert_true(flag("/exact_time"));
    assert_int_equal(number("/roles/optimizer"), 200 * MIB);
    assert_int_equal(number("/roles/weights"), 100 * MIB);

    ask(TENSORS(TIMELINE, BY_ROLE));
    assert_string_equal(text("/groups/0/name"), "optimizer");
    assert_int_equal(number("/groups/0/max_bytes"), GIB + 200 * MIB);
    assert_int_equal(try_ask(QUERY(STACKS, BY_ROLE)), -EINVAL);
}

static void test_ranks_on_their_own_gpus_add_their_own_peaks(void **state UNUSED)
{
    train(1);
    start_torch(2);
    play(DEFINITION(SITE, .id = ++stage.n_sites,
                    .site = MESSAGE(Site, site, .gpu = 2, .kind = GMD__KIND__KIND_TENSOR,
                                    .role = ROLE(WEIGHTS))));
    allocate(stage.n_sites, 50 * MIB);
    ask(TENSORS(STACKS, BY_ROLE, AT_PEAK, .together = true));
    assert_int_equal(number("/bytes"), 753 * MIB);
    assert_int_equal(number("/roles/weights"), 150 * MIB);
    assert_true(flag("/adds_peaks") && !flag("/exact_time"));
}

static void test_processes_that_share_a_gpu_peak_together(void **state UNUSED)
{
    train(1);
    train(2);
    ask(TENSORS(STACKS, BY_ROLE, AT_PEAK, .together = true));
    assert_int_equal(number("/bytes"), (301 + 703) * MIB);
    assert_true(!flag("/adds_peaks") && flag("/exact_time"));
}

#define SITE "|/env/site-packages/"
#define TRAINER "py|training_step" SITE "transformers/trainer.py|3", "py|<module>|tune.py|15"
#define LINEAR "py|forward" SITE "torch/nn/modules/linear.py|125"
#define BACKWARD(function)                                                                         \
    "/lib/libc10_cuda.so", "/lib/libtorch_cpu.so|at::empty()",                                     \
        ("/lib/libtorch_cpu.so|torch::autograd::" function),                                       \
        "/lib/libtorch_cpu.so|torch::autograd::Engine::thread_main()"

static void assert_folds(uint32_t stack, const char *name, size_t n_frames)
{
    uint32_t site = tensor_site(ROLE(OTHER), stack);

    allocate(site, MIB);
    ask(TENSORS(STACKS));
    assert_string_equal(text("/groups/0/name"), name);
    assert_int_equal(length("/groups/0/frames"), n_frames);
    assert_false(flag("/caching_allocator"));
    release(site, MIB);
}

#define TARGET_LINEAR "py|forward|/deps/torch/nn/modules/linear.py|125"

static void test_packages_outside_site_packages_are_folded_too(void **state UNUSED)
{
    start_torch(1);
    STACK("/deps/torch/lib/libc10_cuda.so");
    assert_folds(STACK(TARGET_LINEAR, "py|mlp|/deps/timm/vit.py|5", "py|block|/deps/timm/vit.py|9",
                       "py|fit|/deps2/loop.py|2", "py|<module>|/app/tune.py|15"),
                 "mlp (vit.py:5)", 3);
    assert_folds(STACK(TARGET_LINEAR, "py|mlp|/src/hf/src/transformers/llama.py|155",
                       "py|train|/src/hf/src/transformers/trainer.py|3",
                       "py|<module>|/src/tune.py|1"),
                 "mlp (llama.py:155)", 2);
}

static void test_cupy_and_jax_show_where_packages_are_too(void **state UNUSED)
{
    start_torch(1);
    STACK("/deps/cupy/cuda/memory.cpython-313-x86_64-linux-gnu.so");
    assert_folds(STACK("py|empty|/deps/cupy/_creation/basic.py|33", "py|keep|/app/a.py|6"),
                 "keep (a.py:6)", 1);
    end();
    start_torch(2);
    STACK("/deps/jaxlib/libjax_common.so");
    assert_folds(STACK("py|cache_miss|/deps/jax/_src/pjit.py|266", "py|step|/app/a.py|5"),
                 "step (a.py:5)", 1);
}

static void test_the_users_code_beside_pytorch_stays_their_own(void **state UNUSED)
{
    start_torch(1);
    STACK("/deps/torch/lib/libc10_cuda.so");
    assert_folds(STACK(TARGET_LINEAR, "py|mlp|/deps/mine/net.py|5", "py|block|/deps/mine/net.py|9",
                       "py|train|/deps/transformers/trainer.py|3", "py|<module>|/deps/tune.py|15"),
                 "mlp (net.py:5)", 3);
}

static void test_a_folded_stack_keeps_the_model_loss_or_optimizer(void **state UNUSED)
{
    start_torch(1);
    assert_folds(STACK(LINEAR, "py|mlp" SITE "transformers/llama.py|155",
                       "py|layer" SITE "transformers/llama.py|300", TRAINER),
                 "mlp (llama.py:155)", 2);
    assert_string_equal(text("/groups/0/frames/1/file"), "tune.py");
    assert_folds(STACK("py|_init_group" SITE "torch/optim/adam.py|180",
                       "py|step" SITE "accelerate/optimizer.py|9", TRAINER),
                 "_init_group (adam.py:180)", 2);
    assert_folds(STACK("py|cross_entropy" SITE "torch/nn/functional.py|7",
                       "py|forward" SITE "torch/nn/modules/loss.py|8", TRAINER),
                 "forward (loss.py:8)", 2);
    assert_folds(STACK(LINEAR, "py|forward|mine.py|4", TRAINER), "forward (mine.py:4)", 2);
    assert_folds(STACK(LINEAR, "py|<module>|tune.py|9"), "<module> (tune.py:9)", 1);
}

static void test_the_backward_pass_is_named_by_its_operations(void **state UNUSED)
{
    start_torch(1);
    assert_folds(STACK(BACKWARD("generated::MmBackward0::apply(std::vector<at::Tensor>&&)")),
                 "MmBackward0 (backward pass)", 1);
    assert_folds(STACK(BACKWARD("CppNode<vision::Roi>::apply(std::vector<at::Tensor>&&)")),
                 "CppNode<vision::Roi> (backward pass)", 1);
}

static void test_rounding_is_other_and_no_small_tensor(void **state UNUSED)
{
    start_torch(1);
    allocate(define_site(1, GMD__KIND__KIND_TENSOR_ROUNDING, 0), MIB);
    ask(TENSORS(STACKS));
    assert_string_equal(text("/groups/0/name"), "(rounded up by the allocator)");
    assert_null(at("/groups/0/count"));
    ask(TENSORS(STACKS, BY_ROLE));
    assert_int_equal(number("/roles/other"), MIB);
    assert_int_equal(number("/roles/small_tensor_bytes"), 0);
}

static void test_a_full_quota_leaves_totals_and_roles(void **state UNUSED)
{
    struct gmd_model_options options = gmd_model_daemon_options();

    options.max_user_bytes = 256 * GMD_KIB;
    restart(options);
    train(1);
    for (int i = 0; i < 4000; i++) {
        allocate(stage.n_sites, MIB);
        release(stage.n_sites, MIB);
    }
    for (int i = 0; i < 400; i++)
        allocate(tensor_site(ROLE(GRADIENTS), 0), MIB);
    ask(TENSORS(STACKS, BY_ROLE, AT_PEAK));
    assert_non_null(at("/lost_detail"));
    assert_true(flag("/complete"));
    assert_int_equal(number("/bytes"), 703 * MIB);
    assert_int_equal(number("/roles/activations"), 600 * MIB);
    ask(TENSORS(STACKS, BY_ROLE));
    assert_int_equal(number("/roles/gradients"), 400 * MIB);
}

/* A snapshot needs the rest of the log, also where every site changes between a low and a peak. */
static void test_the_thinnest_log_has_two_changes_for_each_site(void **state UNUSED)
{
    static const int64_t steps[] = {5, -4, 9, -7};
    struct gmd_change changes[40];
    struct gmd_change_log log = {.changes = changes, .n_changes = 40, .keeps_lows = true};

    for (uint32_t i = 0; i < 40; i++)
        changes[i] = (struct gmd_change){.time_ns = i / 10 + 1,
                                         .bytes = (uint64_t)steps[i / 10],
                                         .site = i % 10 + 1,
                                         .flags = i % 10 < 9 ? GMD_CHANGE_CONTINUES : 0};
    assert_int_equal(gmd_change_log_thin(&log, 24, 10), 0);
    assert_int_equal(log.n_changes, 20);
}

static void test_a_change_of_the_small_tensors_makes_no_dip(void **state UNUSED)
{
    struct gmd_model_options options = gmd_model_daemon_options();

    options.history_points = 256;
    restart(options);
    struct small_group small = start_torch(1);
    for (uint64_t i = 1; i <= 2000; i++, stage.now_ns += GMD_MS)
        resize(&small, i * MIB);
    ask(TENSORS(TIMELINE));
    assert_true(flag("/peak/exact") && !flag("/sampled"));
    assert_string_equal(text("/groups/0/name"), "(tensors under 1 MiB)");

    int64_t last = 0;
    for (size_t i = 0; i < length("/points"); i++) {
        json_object *point = json_object_array_get_idx(at("/points"), i);
        int64_t bytes = json_object_get_int64(json_object_array_get_idx(point, 1));
        assert_true(bytes >= last);
        last = bytes;
    }
    assert_int_equal(last, 2000 * MIB);
}

static void test_sampled_tensors_say_so_and_have_no_roles(void **state UNUSED)
{
    Gmd__TorchGpu *gpu = MESSAGE(TorchGpu, torch_gpu, .gpu = 1);

    start(1);
    allocate(tensor_site(ROLE(OTHER), 0), MIB);
    play(TORCH(.state = ON, .n_gpus = 1, .gpus = &gpu));
    ask(TENSORS(STACKS, AT_PEAK));
    assert_true(flag("/sampled") && !flag("/exact_time") && !flag("/torch/exact"));
    ask(QUERY(SHOW));
    assert_null(at("/gpus/0/torch/peak_roles"));
    assert_int_equal(try_ask(TENSORS(STACKS, BY_ROLE)), -ENODATA);
    train(2);
    assert_int_equal(try_ask(TENSORS(STACKS, BY_ROLE, .together = true)), -ENODATA);
    assert_int_equal(try_ask(TENSORS(TIMELINE, BY_ROLE, .together = true)), -ENODATA);
}

static void test_exact_tensors_that_were_given_up_are_not_shown(void **state UNUSED)
{
    train(1);
    play(TORCH(.state = GMD__TORCH_STATE__TORCH_STATE_LEFT_ALONE));
    assert_int_equal(try_ask(TENSORS(STACKS)), -ENODATA);
}

static void test_segments_have_graph_pools_and_lack_what_was_released(void **state UNUSED)
{
    Gmd__TorchGpu *gpu = MESSAGE(TorchGpu, torch_gpu, .gpu = 1, .tensor_bytes = 100,
                                 .peak_tensor_bytes = 100, .cache_bytes = 20, .fragment_bytes = 3,
                                 .graph_pool_bytes = 4000, .released_bytes = 60);

    train(1);
    play(TORCH(.state = ON, .is_exact = true, .n_gpus = 1, .gpus = &gpu));
    ask(QUERY(SHOW));
    assert_int_equal(number("/gpus/0/torch/reserved_bytes"), 4063);

    gpu->released_bytes = 101;
    assert_int_equal(try_event(TORCH(.state = ON, .n_gpus = 1, .gpus = &gpu)), -EBADMSG);
}

static int try_role(uint32_t key, Gmd__Kind kind, int role)
{
    start(key);
    return try_event(DEFINITION(SITE, .id = 1,
                                .site = MESSAGE(Site, site, .gpu = 1, .kind = kind, .role = role)));
}

static void test_only_a_tensor_has_a_role_and_only_a_known_one(void **state UNUSED)
{
    assert_int_equal(try_role(1, GMD__KIND__KIND_TENSOR, 6), -EBADMSG);
    assert_int_equal(try_role(2, GMD__KIND__KIND_SMALL_TENSORS, ROLE(WEIGHTS)), -EBADMSG);
    assert_int_equal(try_role(3, GMD__KIND__KIND_TENSOR, ROLE(TEMPORARIES)), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STAGED(test_exact_tensors_have_a_true_peak_with_roles),
        STAGED(test_tensors_are_grouped_by_role_at_any_moment),
        STAGED(test_ranks_on_their_own_gpus_add_their_own_peaks),
        STAGED(test_processes_that_share_a_gpu_peak_together),
        STAGED(test_packages_outside_site_packages_are_folded_too),
        STAGED(test_cupy_and_jax_show_where_packages_are_too),
        STAGED(test_the_users_code_beside_pytorch_stays_their_own),
        STAGED(test_a_folded_stack_keeps_the_model_loss_or_optimizer),
        STAGED(test_the_backward_pass_is_named_by_its_operations),
        STAGED(test_rounding_is_other_and_no_small_tensor),
        STAGED(test_a_full_quota_leaves_totals_and_roles),
        STAGED(test_the_thinnest_log_has_two_changes_for_each_site),
        STAGED(test_a_change_of_the_small_tensors_makes_no_dip),
        STAGED(test_sampled_tensors_say_so_and_have_no_roles),
        STAGED(test_exact_tensors_that_were_given_up_are_not_shown),
        STAGED(test_segments_have_graph_pools_and_lack_what_was_released),
        STAGED(test_only_a_tensor_has_a_role_and_only_a_known_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
