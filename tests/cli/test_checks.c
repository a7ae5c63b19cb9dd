#include "cli/run/checks.h"
#include "tests/cli/support.h"

#define SOUND "'traced': true, 'complete': true, 'state': 'exited'"
#define PEAK(bytes) ", 'gpus': [{'peak_allocated_bytes': " #bytes "}]"

static void assert_result(uint64_t check, const char *processes, const char *expected)
{
    struct gmd_options options = {.given = check, .fail_above_bytes = 100};
    char *text = gmd_sprintf("{'complete': true, 'processes': [%s]}", processes);
    json_object *summary = parse(text);

    assert_int_equal(gmd_checks_judge(summary, &options), strcmp(expected, "passed") == 0);
    assert_string_equal(gmd_field_text(gmd_item(gmd_field(summary, "checks"), 0), "result", ""),
                        expected);
    json_object_put(summary);
    free(text);
}

TEST(test_the_limit_itself_passes)
{
    assert_result(GMD_OPT(FAIL_ABOVE), "{" SOUND PEAK(100) "}", "passed");
    assert_result(GMD_OPT(FAIL_ABOVE), "{" SOUND PEAK(1) "}, {" SOUND PEAK(101) "}", "failed");
}

TEST(test_nothing_passes_on_unknown_figures)
{
    assert_result(GMD_OPT(FAIL_ABOVE), "", "unknown");
    assert_result(GMD_OPT(FAIL_ABOVE), "{" SOUND PEAK(null) "}", "unknown");
    assert_result(GMD_OPT(FAIL_ABOVE), "{" SOUND ", 'traced': false}", "unknown");
    assert_result(GMD_OPT(FAIL_ABOVE), "{" SOUND ", 'complete': false" PEAK(1) "}", "unknown");
    assert_result(GMD_OPT(FAIL_ABOVE), "{" SOUND ", 'state': 'running'" PEAK(1) "}", "unknown");
#define EXITED "'verdict': 'exited', 'complete': true, 'unseen_bytes': "
    assert_result(GMD_OPT(ERROR_EXITCODE), "{" SOUND ", 'leaks': {" EXITED "0}}", "passed");
    assert_result(GMD_OPT(ERROR_EXITCODE), "{" SOUND ", 'leaks': {" EXITED "1}}", "unknown");
    assert_result(GMD_OPT(ERROR_EXITCODE),
                  "{" SOUND
                  ", 'leaks': {'verdict': 'killed', 'groups': [{'bytes_per_second': 1}]}}",
                  "failed");
    assert_result(GMD_OPT(ERROR_EXITCODE), "{" SOUND ", 'leaks': null}", "unknown");
    assert_result(GMD_OPT(ERROR_EXITCODE), "{" SOUND ", 'leaks': {'verdict': 'killed'}}",
                  "unknown");
}

TEST(test_a_known_failure_outranks_a_doubt)
{
    assert_result(GMD_OPT(FAIL_ABOVE), "{" SOUND ", 'complete': false" PEAK(101) "}", "failed");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_limit_itself_passes),
        cmocka_unit_test(test_nothing_passes_on_unknown_figures),
        cmocka_unit_test(test_a_known_failure_outranks_a_doubt),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
