#include <execinfo.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/common.h"
#include "daemon/symbols/options.h"
#include "tests/injector/stacks/support.h"

#define TEST(name) static void name(__attribute__((unused)) void **state)
#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
#define N_KEYS 8

static uv_loop_t loop;
static struct gmd_quotas quotas;
static struct gmd_symbolizer_options options;
static struct gmd_symbolizer *symbolizer;
static size_t n_descriptors;

/* They are closed on threads of their own. */
static void assert_no_descriptor_is_left(void)
{
    for (int i = 0; i < 10000 && count_descriptors() != n_descriptors; i++)
        uv_sleep(1);
    assert_int_equal(count_descriptors(), n_descriptors);
}

static struct sample sample;
static uint64_t addresses[2]; /* In forward and in sample_run. */

static struct {
    char text[1024]; /* "function file:line" for each frame, while there is room. */
    size_t n_symbols;
    size_t idle_rank; /* 1 for the first process to become idle. */
} results[N_KEYS];
static size_t n_idle;

static void on_symbols(__attribute__((unused)) void *context, uint32_t key, Gmd__Symbols *symbols)
{
    assert_int_equal(symbols->module, 1);
    results[key].n_symbols += symbols->n_symbols;
    for (size_t i = 0; i < symbols->n_symbols; i++) {
        for (size_t j = 0; j < symbols->symbols[i]->n_frames; j++) {
            const Gmd__SourceFrame *frame = symbols->symbols[i]->frames[j];
            size_t length = strlen(results[key].text);
            (void)snprintf(results[key].text + length, sizeof(results[key].text) - length,
                           "%s %s:%u\n", frame->function, basename(frame->file), frame->line);
        }
    }
}

static void on_idle(__attribute__((unused)) void *context, uint32_t key)
{
    assert_false(gmd_symbolizer_is_busy(symbolizer, key));
    results[key].idle_rank = ++n_idle;
}

static void start(void)
{
    const struct gmd_symbolizer_callbacks callbacks = {on_symbols, on_idle, NULL};
    assert_int_equal(gmd_symbolizer_new_with(&symbolizer, &loop, &quotas, &callbacks, &options), 0);
}

static void define_module(uint32_t key, uint32_t uid, const char *build_id)
{
    Gmd__Module module = GMD__MODULE__INIT;
    module.build_id = (ProtobufCBinaryData){strlen(build_id), (uint8_t *)build_id};
    Gmd__Definition definition = {.id = 1, .body_case = GMD__DEFINITION__BODY_MODULE};
    definition.module = &module;
    if (!symbolizer)
        start();
    gmd_symbolizer_define(symbolizer, key, uid, &definition);
}

static void define_address(uint32_t key, uint32_t uid, uint64_t address)
{
    Gmd__Stack stack = {.n_module = 1, .module = &(uint32_t){1}, .n_address = 1};
    stack.address = &address;
    Gmd__Definition definition = {.id = 1, .body_case = GMD__DEFINITION__BODY_STACK};
    definition.stack = &stack;
    gmd_symbolizer_define(symbolizer, key, uid, &definition);
}

static void submit_fd(uint32_t key, uint32_t uid, int fd)
{
    define_module(key, uid, "");
    for (size_t i = 0; i < GMD_COUNT(addresses); i++)
        define_address(key, uid, addresses[i]);
    gmd_symbolizer_add_file(symbolizer, key, 1, fd);
}

static void submit(uint32_t key, uint32_t uid, const char *path)
{
    submit_fd(key, uid, open(path, O_RDONLY | O_CLOEXEC));
}

static void settle(void)
{
    for (uint32_t key = 1; key < N_KEYS; key++)
        while (gmd_symbolizer_is_busy(symbolizer, key))
            uv_run(&loop, UV_RUN_ONCE);
}

static void assert_named(uint32_t key)
{
    char text[256];
    (void)snprintf(text, sizeof(text),
                   "reserve sample.c:%u\nmodel::Layer::forward(int) sample.c:%u\n"
                   "sample_run sample.c:%u\n",
                   sample.lines[0], sample.lines[1], sample.lines[2]);
    settle();
    assert_string_equal(results[key].text, text);
    assert_int_not_equal(results[key].idle_rank, 0);
}

static void assert_unnamed(uint32_t key)
{
    settle();
    assert_int_equal(results[key].n_symbols, 0);
}

/* The first child runs the shell command instead of the real program. */
static void break_first_child(const char *command)
{
    char script[4096];
    int length =
        snprintf(script, sizeof(script), "#!/bin/sh\n[ -e started ] && exec '%s'\n: >started\n%s\n",
                 TESTBIN "/../libexec/gpumemd-symbols", command);
    unlink("started");
    write_file("child", script, (size_t)length);
    options.program = "./child";
}

TEST(test_inlined_frames_lines_and_demangled_names)
{
    submit(1, 1000, SAMPLE);
    assert_true(gmd_symbolizer_is_busy(symbolizer, 1));
    assert_named(1);

    submit(1, 1000, SAMPLE);
    assert_false(gmd_symbolizer_is_busy(symbolizer, 1));
}

TEST(test_a_stripped_library_names_only_what_it_exports)
{
    submit(1, 1000, SAMPLE_VARIANT("stripped"));
    settle();
    assert_string_equal(results[1].text, "sample_run :0\n");
}

TEST(test_an_ended_process_is_finished_and_all_is_given_back)
{
    options.idle_ms = 1;
    copy_file(SAMPLE, "deleted.so");
    submit(1, 1000, "deleted.so");
    unlink("deleted.so");
    gmd_symbolizer_release(symbolizer, 1);
    assert_named(1);

    uv_run(&loop, UV_RUN_DEFAULT); /* Returns once the idle child has gone. */
    assert_no_descriptor_is_left();
    submit(2, 1000, SAMPLE);
    assert_named(2);
}

TEST(test_a_file_with_another_build_id_is_not_read)
{
    submit(1, 1000, SAMPLE);
    define_module(2, 1000, "another build");
    submit(2, 1000, SAMPLE);
    assert_named(1);
    assert_unnamed(2);
}

TEST(test_only_readable_elf_files_are_read)
{
    int ends[2];
    assert_int_equal(pipe2(ends, O_CLOEXEC), 0);
    write_file("text", "\177ELF, but no more", 17);

    submit(1, 1000, SAMPLE);
    submit_fd(2, 1001, open(SAMPLE, O_PATH | O_CLOEXEC));
    submit_fd(3, 1001, ends[0]);
    submit(4, 1001, ".");
    submit(5, 1001, "text");
    gmd_symbolizer_add_file(symbolizer, 6, 1, ends[1]);
    assert_named(1);
    for (uint32_t key = 2; key <= 5; key++)
        assert_unnamed(key);
}

static void assert_only_the_first_file_is_skipped(void)
{
    submit(1, 1000, SAMPLE_VARIANT("stripped"));
    assert_unnamed(1);
    assert_int_equal(results[1].idle_rank, 1);
    gmd_symbolizer_release(symbolizer, 1);

    submit(2, 1000, SAMPLE_VARIANT("stripped"));
    submit(3, 1000, SAMPLE);
    assert_unnamed(2);
    assert_named(3);
}

TEST(test_a_child_that_dies_is_replaced)
{
    break_first_child("head -c 1 >/dev/null; kill -KILL $$");
    assert_only_the_first_file_is_skipped();
}

TEST(test_a_child_that_talks_nonsense_is_replaced)
{
    break_first_child("head -c 1 >/dev/null; echo nonsense >&0; exec sleep 600");
    assert_only_the_first_file_is_skipped();
}

TEST(test_a_child_that_hangs_is_given_up_on)
{
    options.answer_ms = 20;
    break_first_child("exec sleep 600");
    submit(1, 1000, SAMPLE);
    assert_unnamed(1);
    assert_int_equal(results[1].idle_rank, 1);
    uv_run(&loop, UV_RUN_DEFAULT); /* Returns once the child has been reaped. */
}

TEST(test_a_used_childs_death_is_not_blamed_on_the_file)
{
    break_first_child("dd bs=4096 count=1 >/dev/null 2>&1; head -c 4 /dev/zero >&0; "
                      "head -c 1 >/dev/null");
    submit(1, 1000, SAMPLE_VARIANT("stripped"));
    submit(2, 1000, SAMPLE);
    assert_named(2);
}

TEST(test_a_missing_child_holds_nobody_up)
{
    options.program = "./missing";
    submit(1, 1000, SAMPLE);
    assert_unnamed(1);
    assert_int_equal(results[1].idle_rank, 1);
}

TEST(test_files_are_shared_and_bounded_by_user)
{
    options.max_user_files = 1;
    options.max_files = 2;
    copy_file(SAMPLE, "copy.so");
    submit(1, 1000, SAMPLE);
    submit(2, 1000, SAMPLE);
    submit(3, 1000, "copy.so");
    submit(4, 1001, "copy.so");
    submit(5, 1002, SAMPLE_VARIANT("stripped"));
    assert_named(2);
    assert_unnamed(3);
    assert_named(4);
    assert_unnamed(5);

    gmd_symbolizer_release(symbolizer, 1);
    gmd_symbolizer_release(symbolizer, 2);
    submit(6, 1000, "copy.so");
    assert_named(6);
}

TEST(test_a_greedy_user_is_bounded_and_waits_their_turn)
{
    quotas.user_limit[GMD_RESOURCE_SYMBOL_BYTES] = 64000;
    submit(1, 1000, SAMPLE);
    for (uint64_t i = 0; i < 100000; i++)
        define_address(1, 1000, 0x1000000 + i);
    submit(2, 1000, SAMPLE);
    submit(3, 1001, SAMPLE);
    assert_unnamed(2);
    assert_named(3);
    assert_true(results[3].idle_rank < results[1].idle_rank);
}

TEST(test_closing_in_mid_request_calls_back_no_more)
{
    break_first_child("exec sleep 600");
    submit(1, 1000, SAMPLE);
    uv_run(&loop, UV_RUN_NOWAIT);
    gmd_symbolizer_close(symbolizer);
    symbolizer = NULL;
    uv_run(&loop, UV_RUN_DEFAULT);
    assert_int_equal(n_idle, 0);
}

static uint32_t note_addresses(void)
{
    void *frames[8];
    int n_frames = backtrace(frames, GMD_COUNT(frames));

    for (int i = 0; i + 1 < n_frames; i++)
        if (frames[i] == __builtin_return_address(0))
            for (int j = 0; j < 2; j++)
                addresses[j] = (uintptr_t)frames[i + j] - sample.bias;
    return 0;
}

static int set_up(__attribute__((unused)) void **state)
{
    sample = sample_open(SAMPLE);
    sample.run(note_addresses);
    options = gmd_symbolizer_default_options();
    gmd_quotas_init(&quotas, &(struct gmd_config){0}, 0);
    memset(results, 0, sizeof(results));
    n_idle = 0;
    int r = uv_loop_init(&loop);
    n_descriptors = count_descriptors();
    return r;
}

static int tear_down(__attribute__((unused)) void **state)
{
    gmd_symbolizer_close(symbolizer);
    symbolizer = NULL;
    uv_run(&loop, UV_RUN_DEFAULT);
    assert_no_descriptor_is_left();
    assert_int_equal(quotas.used[GMD_RESOURCE_SYMBOL_BYTES], 0);
    gmd_quotas_deinit(&quotas);
    return uv_loop_close(&loop);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(test_inlined_frames_lines_and_demangled_names),
        CASE(test_a_stripped_library_names_only_what_it_exports),
        CASE(test_an_ended_process_is_finished_and_all_is_given_back),
        CASE(test_a_file_with_another_build_id_is_not_read),
        CASE(test_only_readable_elf_files_are_read),
        CASE(test_a_child_that_dies_is_replaced),
        CASE(test_a_child_that_talks_nonsense_is_replaced),
        CASE(test_a_child_that_hangs_is_given_up_on),
        CASE(test_a_used_childs_death_is_not_blamed_on_the_file),
        CASE(test_a_missing_child_holds_nobody_up),
        CASE(test_files_are_shared_and_bounded_by_user),
        CASE(test_a_greedy_user_is_bounded_and_waits_their_turn),
        CASE(test_closing_in_mid_request_calls_back_no_more),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
