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
        STAGED(test_a_change_of_the_small_tensors_makes_no_dip),
        STAGED(test_sampled_tensors_say_so_and_have_no_roles),
        STAGED(test_exact_tensors_that_were_given_up_are_not_shown),
        STAGED(test_segments_have_graph_pools_and_lack_what_was_released),
        STAGED(test_only_a_tensor_has_a_role_and_only_a_known_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
