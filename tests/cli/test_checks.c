#include "cli/run/checks.h"
#include "cli/run/watch.h"
#include "common/clock.h"
#include "common/common.h"
#include "tests/cli/support.h"

#define SOUND "'traced': true, 'complete': true, 'state': 'exited'"
#define PEAK(bytes) ", 'gpus': [{'peak_allocated_bytes': " #bytes "}]"

static void assert_judged(struct gmd_options options, const char *processes, const char *job,
                          const char *expected)
{
    char *text = gmd_sprintf("{'complete': true, 'processes': [%s], 'job': %s}", processes, job);
    json_object *summary = parse(text);

    assert_int_equal(gmd_checks_judge(summary, &options), strcmp(expected, "passed") == 0);
    assert_string_equal(gmd_field_text(gmd_item(gmd_field(summary, "checks"), 0), "result", ""),
                        expected);
    json_object_put(summary);
    free(text);
}

static void assert_result(uint64_t check, const char *processes, const char *expected)
{
    assert_judged((struct gmd_options){.given = check, .fail_above_bytes = 100}, processes, "null",
                  expected);
}

#define FOOTPRINT(gpu, bytes, exact)                                                               \
    "'gpus': [{'uuid': '" #gpu "', 'peak_footprint_bytes': " #bytes ", 'footprint_exact': " #exact \
    "}]"
#define RANK(gpu, start, end)                                                                      \
    "{" SOUND ", 'start_time': " #start ", 'end_time': " #end ", " FOOTPRINT(gpu, 60, true) "}"

TEST(test_footprints_on_one_gpu_must_fit_together)
{
    struct gmd_options options = {.given = GMD_OPT(FAIL_ABOVE),
                                  .fail_above_bytes = 100,
                                  .checked_space = GMD__SPACE__SPACE_FOOTPRINT};
    const char *both = RANK(a, 1, 3) "," RANK(a, 2, 4);

    assert_judged(options, both, "{" FOOTPRINT(a, 101, true) "}", "failed");
    assert_judged(options, both, "{" FOOTPRINT(a, 100, true) "}", "passed");
    assert_judged(options, both, "{" FOOTPRINT(a, 100, false) "}", "unknown");
    assert_judged(options, both, "null", "unknown");
    assert_judged(options, RANK(a, 1, 2) "," RANK(a, 3, 4), "null", "passed");
    assert_judged(options, RANK(a, 1, 3) "," RANK(b, 2, 4), "null", "passed");
}

#define TENSORS(state, figures)                                                                    \
    "{" SOUND ", 'torch': " state ", 'gpus': [{'peak_allocated_bytes': 999, 'torch': " figures "}" \
    "]"                                                                                            \
    "}"
#define EXACT "{'state': 'on', 'exact': true}"

TEST(test_only_exact_tensors_pass)
{
    struct gmd_options options = {.given = GMD_OPT(FAIL_ABOVE),
                                  .fail_above_bytes = 100,
                                  .checked_space = GMD__SPACE__SPACE_TENSOR};
    static const char *const cases[][2] = {
        {TENSORS(EXACT, "{'peak_tensor_bytes': 100}"), "passed"},
        {TENSORS(EXACT, "{'peak_tensor_bytes': 1}") ", {" SOUND PEAK(0) "}", "passed"},
        {TENSORS(EXACT, "{'peak_tensor_bytes': 101}"), "failed"},
        {TENSORS("{'state': 'on'}", "{'peak_tensor_bytes': 101}"), "failed"},
        {TENSORS("{'state': 'on'}", "{'peak_tensor_bytes': 100}"), "unknown"},
        {TENSORS("{'state': 'left_alone', 'exact': true}", "null"), "unknown"},
        {TENSORS("null", "null"), "unknown"},
        {"{" SOUND PEAK(0) "}", "unknown"},
    };

    for (size_t i = 0; i < GMD_COUNT(cases); i++)
        assert_judged(options, cases[i][0], "null", cases[i][1]);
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

TEST(test_a_costly_look_is_not_followed_by_a_blind_pause)
{
    assert_int_equal(gmd_run_watch_rest_ns(true, 10 * GMD_MS), 200 * GMD_MS);
    assert_int_equal(gmd_run_watch_rest_ns(true, 150 * GMD_MS), 500 * GMD_MS);
    assert_int_equal(gmd_run_watch_rest_ns(false, 150 * GMD_MS), 150 * GMD_SECOND);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_limit_itself_passes),
        cmocka_unit_test(test_only_exact_tensors_pass),
        cmocka_unit_test(test_footprints_on_one_gpu_must_fit_together),
        cmocka_unit_test(test_a_costly_look_is_not_followed_by_a_blind_pause),
        cmocka_unit_test(test_nothing_passes_on_unknown_figures),
        cmocka_unit_test(test_a_known_failure_outranks_a_doubt),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
