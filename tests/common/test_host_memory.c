#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/host_memory.h"

static char top[32];

static void put(const char *name, const char *text)
{
    char path[128];

    snprintf(path, sizeof(path), "%s", name);
    for (char *slash = path; (slash = strchr(slash, '/')); *slash++ = '/') {
        *slash = '\0';
        mkdir(path, 0700);
    }
    FILE *file = fopen(path, "we");
    assert_non_null(file);
    fputs(text, file);
    fclose(file);
}

static int set_up(void **state)
{
    (void)state;
    snprintf(top, sizeof(top), "/tmp/gmd-room-XXXXXX");
    return mkdtemp(top) ? chdir(top) : -1;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status;
    (void)type;
    (void)place;
    return remove(path);
}

static int tear_down(void **state)
{
    (void)state;
    return nftw(top, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static uint64_t room(void)
{
    return gmd_host_memory_room("proc", "cgroup");
}

static void test_the_machine_and_each_cgroup_above_bound_it(void **state)
{
    (void)state;
    assert_true(room() == UINT64_MAX);
    put("proc/meminfo", "MemFree:   1 kB\nMemAvailable:    100 kB\n");
    put("proc/self/cgroup", "0::/job/step\n");
    put("cgroup/job/step/memory.max", "max\n");
    assert_int_equal(room(), 102400);

    put("cgroup/job/memory.max", "9000\n");
    put("cgroup/job/memory.stat", "anon_thp 7\nanon 2000\nfile 7000\nshmem 500\n");
    assert_int_equal(room(), 6500);
    put("cgroup/job/memory.stat", "anon 9001\n");
    assert_int_equal(room(), 0);
}

static void test_a_container_of_version_1_sees_its_limit_at_the_root(void **state)
{
    (void)state;
    put("proc/self/cgroup", "5:cpu:/docker/a\n4:memory:/docker/a\n0::/\n");
    put("cgroup/memory/memory.limit_in_bytes", "9000\n");
    put("cgroup/memory/memory.stat", "rss 1\ntotal_rss 4000\n");
    assert_int_equal(room(), 5000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(test_the_machine_and_each_cgroup_above_bound_it, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(test_a_container_of_version_1_sees_its_limit_at_the_root,
                                        set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
