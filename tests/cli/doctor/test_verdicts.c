/* The verdicts that the simulated driver cannot bring about. */
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/doctor/doctor.h"
#include "cli/render/label.h"
#include "common/counter_rights.h"
#include "tests/cli/support.h"

#define FIRST_NAMESPACE "         0          0 4294967295\n"
#define RESTRICTED "ResmanDebugLevel: 4294967295\nRmProfilingAdminOnly: 1\n"

static bool check_cupti(json_object *findings, const struct gmd_probe_facts *facts,
                        const char *hooks)
{
    json_object *process = gmd_object_new();
    gmd_set_text(process, "hooks", hooks);
    bool can_trace = gmd_doctor_check_cupti(findings, facts, process);
    json_object_put(process);
    return can_trace;
}

/* Puts the findings. words is in the first one's message or cure. */
static void assert_finding(json_object *findings, const char *result, const char *words)
{
    json_object *finding = gmd_item(findings, 0);
    assert_string_equal(gmd_field_text(finding, "result", ""), result);
    assert_true(strstr(gmd_field_text(finding, "message", ""), words) ||
                strstr(gmd_field_text(finding, "cure", ""), words));
    json_object_put(findings);
}

static void assert_cupti(int driver, uint32_t cupti, const char *result, const char *words)
{
    struct gmd_probe_facts facts = {
        .driver_version = driver, .cupti_version = cupti, .cupti_path = "/lib/libcupti.so"};
    json_object *findings = gmd_list_new();
    assert_int_equal(check_cupti(findings, &facts, "cupti"), strcmp(result, "ok") == 0);
    assert_finding(findings, result, words);
}

TEST(test_cuptis_version_is_held_against_the_drivers)
{
    assert_cupti(13000, 130001, "ok", "CUDA 13.0");
    assert_cupti(13000, 24, "ok", "CUDA 12.6");
    assert_cupti(12040, 28, "ok", "CUDA 12.9");
    assert_cupti(12080, 130200, "failed", "CUDA 13.2");
    assert_cupti(12080, 17, "failed", "too old");
}

/* The libraries of nvidia-cuda-cupti-cu12 12.0.146 and 12.1.105 say 18, which is also 11.8's. */
TEST(test_the_cupti_of_cuda_12_1_is_told_from_that_of_11_8)
{
    assert_cupti(12010, 18, "ok", "12.1");

    struct gmd_probe_facts facts = {
        .driver_version = 12010, .cupti_version = 18, .cupti_path = "/lib/libcupti.so.11.8"};
    json_object *findings = gmd_list_new();
    assert_false(check_cupti(findings, &facts, NULL));
    assert_finding(findings, "failed", "too old");
}

TEST(test_a_missing_cupti_has_a_cure)
{
    json_object *findings = gmd_list_new();
    assert_false(check_cupti(findings, &(struct gmd_probe_facts){0}, NULL));
    assert_finding(findings, "failed", "cuda-cupti");
}

TEST(test_under_direct_hooks_a_missing_cupti_only_takes_features_away)
{
    json_object *findings = gmd_list_new();
    assert_true(check_cupti(findings, &(struct gmd_probe_facts){0}, "direct"));
    assert_finding(findings, "warning", "kernels --for");
}

static void assert_hooks(const char *json, const char *result, const char *words)
{
    json_object *process = json_tokener_parse(json);
    json_object *findings = gmd_list_new();
    gmd_doctor_check_hooks(findings, process);
    json_object_put(process);
    assert_finding(findings, result, words);
}

TEST(test_the_hooks_are_named_with_their_reason)
{
    assert_hooks("{'traced': true, 'hooks': 'direct'}", "ok", "need no CUPTI");
    assert_hooks("{'traced': true, 'hooks': 'cupti', 'hooks_reason': 'no slot'}", "warning",
                 "no slot");
    assert_hooks("{'traced': true, 'hooks': null}", "skipped", "older release");
    assert_hooks("null", "skipped", "no daemon");
}

TEST(test_an_old_driver_is_named)
{
    struct gmd_probe_facts facts = {.stage = GMD_PROBE_DONE, .driver_version = 11080};
    json_object *findings = gmd_list_new();
    assert_false(gmd_doctor_check_driver(findings, &facts));
    assert_finding(findings, "failed", "CUDA 11.8");
}

static void assert_counters(const char *params, const char *capabilities, const char *uid_map,
                            const char *result, const char *words)
{
    /* Folders have no text, and come before what they hold. */
    const char *tree[][2] = {{"self"},
                             {"driver"},
                             {"driver/nvidia"},
                             {"driver/nvidia/params", params},
                             {"self/status", capabilities},
                             {"self/uid_map", uid_map}};
    char proc[] = "/tmp/gmd-proc-XXXXXX";
    assert_non_null(mkdtemp(proc));
    for (size_t i = 0; i < GMD_COUNT(tree); i++) {
        struct gmd_label path = gmd_label("%s/%s", proc, tree[i][0]);
        FILE *file = tree[i][1] ? fopen(path.text, "we") : NULL;
        if (file) {
            fputs(tree[i][1], file);
            fclose(file);
        } else {
            assert_int_equal(mkdir(path.text, 0700), 0);
        }
    }

    json_object *findings = gmd_list_new();
    gmd_doctor_check_counters(findings, proc);
    for (size_t i = GMD_COUNT(tree); i > 0; i--)
        remove(gmd_label("%s/%s", proc, tree[i - 1][0]).text);
    rmdir(proc);
    assert_finding(findings, result, words);
}

TEST(test_counters_need_the_drivers_leave_or_a_capability_that_counts)
{
    const char *none = "CapPrm:\t000001ffffffffff\nCapEff:\t0000000000000000\n";
    const char *admin = "CapEff:\t0000000000200000\n";
    const char *rootless = "         0       1000          1\n";

    assert_counters("RmProfilingAdminOnly: 0\n", none, FIRST_NAMESPACE, "ok", "every user");
    assert_counters(RESTRICTED, admin, FIRST_NAMESPACE, "ok", "as you are");
    assert_counters(RESTRICTED, none, FIRST_NAMESPACE, "warning", GMD_COUNTER_RIGHTS_CURE);
    assert_counters(RESTRICTED, admin, rootless, "warning", GMD_COUNTER_RIGHTS_CURE);
    assert_counters("RmProfilingAdminOnly:\n", admin, FIRST_NAMESPACE, "skipped", "does not say");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_cuptis_version_is_held_against_the_drivers),
        cmocka_unit_test(test_the_cupti_of_cuda_12_1_is_told_from_that_of_11_8),
        cmocka_unit_test(test_a_missing_cupti_has_a_cure),
        cmocka_unit_test(test_under_direct_hooks_a_missing_cupti_only_takes_features_away),
        cmocka_unit_test(test_the_hooks_are_named_with_their_reason),
        cmocka_unit_test(test_an_old_driver_is_named),
        cmocka_unit_test(test_counters_need_the_drivers_leave_or_a_capability_that_counts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
