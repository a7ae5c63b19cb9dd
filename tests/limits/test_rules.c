#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "common/common.h"
#include "common/units.h"
#include "tests/daemon/config_text.h"

static struct gmd_config config;
static struct gmd_error error;

static int parse(const char *text)
{
    config = gmd_config_defaults();
    int r = read_config_text(&config, text, strlen(text), &error);
    return r < 0 ? r : gmd_rules_find_users(&config.rules, "f", &error);
}

static void test_a_users_own_rule_goes_before_everyones(void **state)
{
    (void)state;
    assert_int_equal(parse("user_limit = root memory=none\n"
                           "User-Limit = *\tSM=50% memory=1.5G # all\r\n"
                           "user_limit = \"1004 memory=8Gi\"\n"),
                     0);
    assert_int_equal(gmd_rules_for_user(&config.rules, 0)->limit.memory_bytes, 0);
    assert_int_equal(gmd_rules_for_user(&config.rules, 1004)->limit.memory_bytes, 8 * GMD_GIB);
    assert_int_equal(gmd_rules_for_user(&config.rules, 1004)->limit.sm_percent, 0);
    assert_int_equal(gmd_rules_for_user(&config.rules, 7)->limit.memory_bytes, 1536 * GMD_MIB);
    assert_int_equal(gmd_rules_for_user(&config.rules, 7)->limit.sm_percent, 50);
}

static void test_a_cgroup_matches_by_its_ancestors_in_any_hierarchy(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"0::/slurm/job_12/step_0/task_3\n", "/slurm/job_12"},
        {"5:cpu,cpuacct:/\n4:memory:/slurm/job_7\n0::/\n", "/slurm/job_7"},
        {"0::/pods/a\n", "/pods"},
        {"4:memory:/pods\n0::/slurm/job_1", "/slurm/job_1"},
        {"0::/podsandmore/a\n", NULL},
        {"0::/slurm/other/job_1\n", NULL},
        {"0::/\n", NULL},
        {"", NULL},
    };
    assert_int_equal(parse("cgroup_limit = /slurm/job_* memory=1G\ncgroup_limit = /pods/ sm=5"), 0);
    for (size_t i = 0; i < GMD_COUNT(cases); i++) {
        char *text = strdup(cases[i][0]);
        const char *path = "";
        const struct gmd_rule *rule = gmd_rules_for_cgroups(&config.rules, text, &path);
        assert_int_equal(rule != NULL, cases[i][1] != NULL);
        assert_string_equal(path, cases[i][1] ? cases[i][1] : "");
        free(text);
    }
}

static void test_a_bad_rule_names_its_line_and_cause(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"user_limit =", "f:1: user_limit: it must start with a user"},
        {"user_limit = memory=1G", "it must start with a user"},
        {"user_limit = root", "must follow \"root\""},
        {"\nuser_limit = * memory=4x", "f:2: user_limit: \"memory=4x\" is not a size"},
        {"user_limit = * memory=4 G", "not \"G\""},
        {"user_limit = * memory=", "is not a size"},
        {"user_limit = * sm=150", "is not a whole percentage"},
        {"user_limit = * sm=1 sm=2", "once each"},
        {"user_limit = * sm=1\nuser_limit = * sm=2", "already set on line 1"},
        {"user_limit = root sm=1\nuser_limit = 0 sm=2",
         "f:2: user_limit: 0 was already set on line 1"},
        {"job_limit = slurm memory=40000", "f:1: job_limit: the memory limit is under 1 MiB"},
        {"user_limit = no.such.user sm=1", "f:1: user_limit: there is no user"},
        {"job_limit = 4211 sm=1", "job_limit: it must start with slurm, pod or container"},
        {"cgroup_limit = slurm sm=1", "it must start with a path"},
    };
    for (size_t i = 0; i < GMD_COUNT(cases); i++) {
        assert_int_equal(parse(cases[i][0]), -EINVAL);
        if (!strstr(error.message, cases[i][1]))
            fail_msg("\"%s\" lacks \"%s\"", error.message, cases[i][1]);
    }
}

static void test_printed_rules_read_back(void **state)
{
    (void)state;
    char *text = NULL;
    size_t length = 0;

    assert_int_equal(
        parse("user_limit = * memory=3G\ncgroup_limit = /a/* sm=25\njob_limit = pod sm=5"), 0);
    FILE *file = open_memstream(&text, &length);
    gmd_config_print(&config, file);
    fclose(file);
    assert_int_equal(parse(text), 0);
    free(text);
    assert_int_equal(config.rules.items[0].limit.memory_bytes, 3 * GMD_GIB);
    assert_string_equal(config.rules.items[1].subject, "/a/*");
    assert_int_equal(config.rules.items[1].limit.sm_percent, 25);
    assert_int_equal(gmd_rules_for_job(&config.rules, "pod")->limit.sm_percent, 5);
    assert_null(gmd_rules_for_job(&config.rules, "slurm"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_users_own_rule_goes_before_everyones),
        cmocka_unit_test(test_a_cgroup_matches_by_its_ancestors_in_any_hierarchy),
        cmocka_unit_test(test_a_bad_rule_names_its_line_and_cause),
        cmocka_unit_test(test_printed_rules_read_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
