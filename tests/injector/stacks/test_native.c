#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/common.h"
#include "proto/proto.h"
#include "tests/injector/stacks/probe.h"
#include "tests/injector/stacks/support.h"

#define TEST(name) static void name(__attribute__((unused)) void **state)

static void *expected[1024];
static size_t n_expected;

/* Also notes what glibc, an independent unwinder, makes of the same stack. */
__attribute__((noinline)) static uint32_t capture(void)
{
    n_expected = (size_t)backtrace(expected, GMD_COUNT(expected));
    volatile uint32_t id = probe_capture();
    return id;
}

/* From the outside in, up to capture, which calls the two from different places. */
static void assert_agrees_with_glibc(uint32_t id)
{
    const Gmd__Stack *stack = probe_stack(id);
    assert_non_null(stack);
    assert_false(stack->truncated);
    assert_in_range(stack->n_address, GMD_MAX(n_expected, 5) - 1, n_expected);

    for (size_t i = 1; i < stack->n_address; i++) {
        void *address = expected[n_expected - i];
        Dl_info info;
        struct link_map *map;
        assert_true(dladdr1(address, &info, (void **)&map, RTLD_DL_LINKMAP));
        assert_int_equal(stack->address[stack->n_address - i], (uintptr_t)address - map->l_addr);
    }
}

static uint32_t sample_module(uint32_t id)
{
    assert_non_null(probe_stack(id));
    return probe_stack(id)->module[1];
}

static void assert_opens(uint32_t module, const char *path)
{
    struct stat wanted;
    struct stat found;
    int fd = probe_open_module(module);

    assert_int_equal(stat(path, &wanted), 0);
    assert_int_equal(fstat(fd, &found), 0);
    assert_int_equal(found.st_ino, wanted.st_ino);
    assert_int_equal(fcntl(fd, F_GETFL) & O_ACCMODE, O_RDONLY);
    assert_int_equal(fcntl(fd, F_GETFD), FD_CLOEXEC);
    close(fd);
}

TEST(test_init_comes_first_and_leaves_no_trace)
{
    assert_int_equal(probe_capture(), 0);
    errno = EDOM;
    probe_init();
    assert_int_not_equal(probe_capture(), 0);
    assert_int_equal(errno, EDOM);
    assert_null(dlerror());
}

TEST(test_a_stack_keeps_its_id)
{
    struct sample sample = sample_open(SAMPLE);
    uint32_t ids[3];

    for (volatile int i = 0; i < 3; i++)
        ids[i] = sample.recurse(capture, i / 2);
    assert_int_equal(ids[0], ids[1]);
    assert_int_not_equal(ids[1], ids[2]);
    assert_agrees_with_glibc(ids[2]);
    assert_agrees_with_glibc(sample.run_aligned(capture));
    assert_string_equal(probe_module(sample_module(ids[0]))->path, SAMPLE);
    assert_int_equal(probe_module(sample_module(ids[0]))->build_id.len, 20);
}

TEST(test_a_deep_stack_is_cut_and_marked)
{
    const Gmd__Stack *stack = probe_stack(sample_open(SAMPLE).recurse(probe_capture, 1000));
    assert_int_equal(stack->n_address, GMD_STACK_MAX_FRAMES);
    assert_true(stack->truncated);
}

static void *capture_in_thread(void *id)
{
    for (int i = 0; i < 1000; i++)
        *(uint32_t *)id = probe_capture();
    return NULL;
}

TEST(test_threads_with_little_stack_share_ids)
{
    pthread_t threads[8];
    uint32_t ids[GMD_COUNT(threads)];
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, PTHREAD_STACK_MIN);

    for (size_t i = 0; i < GMD_COUNT(threads); i++)
        assert_int_equal(pthread_create(&threads[i], &attributes, capture_in_thread, &ids[i]), 0);
    for (size_t i = 0; i < GMD_COUNT(threads); i++) {
        pthread_join(threads[i], NULL);
        assert_int_equal(ids[i], ids[0]);
    }
    assert_false(probe_stack(ids[0])->truncated);
}

TEST(test_any_allocation_may_fail)
{
    for (int n = 1;; n++) {
        char path[32];
        (void)snprintf(path, sizeof(path), "./fresh%d.so", n);
        copy_file(SAMPLE, path);
        struct sample sample = sample_open(path);

        probe_fail_allocation(n);
        sample.run(probe_capture);
        bool has_failed = probe_fail_allocation(0);
        assert_agrees_with_glibc(sample.run(capture));
        if (!has_failed) {
            assert_true(n > 3);
            return;
        }
    }
}

TEST(test_a_library_replaced_in_place_is_another_module)
{
    const char *variants[] = {SAMPLE, SAMPLE_VARIANT("wide"), SAMPLE_VARIANT("no_id"), SAMPLE};
    uint32_t previous = 0;

    for (size_t i = 0; i < GMD_COUNT(variants); i++) {
        copy_file(variants[i], "plugin.so");
        struct sample sample = sample_open("./plugin.so");
        uint32_t id = sample.run(capture);
        assert_agrees_with_glibc(id);
        assert_int_not_equal(sample_module(id), previous);
        assert_opens(sample_module(id), "plugin.so");
        assert_true(probe_open_module(previous) < 0);
        assert_agrees_with_glibc(sample.run_oddly(capture));
        previous = sample_module(id);
        dlclose(sample.library);
    }
}

TEST(test_the_loaded_file_is_opened_wherever_it_went)
{
    char folder[PATH_MAX];
    assert_non_null(getcwd(folder, sizeof(folder)));
    copy_file(SAMPLE_VARIANT("no_id"), "moving.so");
    struct sample sample = sample_open("./moving.so");

    assert_int_equal(chdir("/"), 0);
    uint32_t id = sample.run(capture);
    assert_int_equal(chdir(folder), 0);
    assert_memory_equal(probe_module(sample_module(id))->path, folder, strlen(folder));
    assert_opens(sample_module(id), "moving.so");
    assert_opens(probe_stack(id)->module[0], "/proc/self/exe");

    assert_int_equal(rename("moving.so", "moved.so"), 0);
    copy_file(SAMPLE_VARIANT("no_id"), "moving.so");
    assert_opens(sample_module(id), "moved.so");

    /* Only a privileged process can reach a deleted file; none may get the impostor. */
    assert_int_equal(link("moved.so", "kept.so") | unlink("moved.so"), 0);
    int fd = probe_open_module(sample_module(id));
    if (fd >= 0)
        assert_opens(sample_module(id), "kept.so");
    else
        assert_int_equal(fd, -ESTALE);
}

static void *reload_libraries(void *stop)
{
    while (sem_trywait(stop) < 0)
        dlclose(dlopen(SAMPLE_VARIANT("wide"), RTLD_NOW));
    return NULL;
}

TEST(test_other_threads_may_open_and_close_libraries)
{
    struct sample sample = sample_open(SAMPLE);
    pthread_t thread;
    sem_t stop;
    sem_init(&stop, 0, 0);
    pthread_create(&thread, NULL, reload_libraries, &stop);

    size_t n_whole = 0;
    for (int i = 0; i < 20000; i++)
        n_whole += !probe_stack((i % 8 ? sample.run : sample.run_oddly)(probe_capture))->truncated;
    sem_post(&stop);
    pthread_join(thread, NULL);
    assert_int_equal(n_whole, 20000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_init_comes_first_and_leaves_no_trace),
        cmocka_unit_test(test_a_stack_keeps_its_id),
        cmocka_unit_test(test_a_deep_stack_is_cut_and_marked),
        cmocka_unit_test(test_threads_with_little_stack_share_ids),
        cmocka_unit_test(test_any_allocation_may_fail),
        cmocka_unit_test(test_a_library_replaced_in_place_is_another_module),
        cmocka_unit_test(test_the_loaded_file_is_opened_wherever_it_went),
        cmocka_unit_test(test_other_threads_may_open_and_close_libraries),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
