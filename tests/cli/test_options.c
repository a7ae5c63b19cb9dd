#include <errno.h>

#include "cli/base/options.h"
#include "cli/source/recorder.h"
#include "common/clock.h"
#include "tests/cli/support.h"

#define NOON UINT64_C(1769857200) /* 2026-01-31 12:00 in the zone that main sets. */

static struct gmd_time_argument moment(const char *text)
{
    struct gmd_time_argument parsed = {0};
    assert_int_equal(gmd_time_argument_parse(&parsed, text, NOON * GMD_SECOND), 0);
    return parsed;
}

TEST(test_moments_by_name_and_after_the_start)
{
    assert_int_equal(moment("peak").kind, GMD__MOMENT__MOMENT_PEAK);
    assert_int_equal(moment("start").kind, GMD__MOMENT__MOMENT_TIME);
    assert_int_equal(moment("90").elapsed_ns, 90 * GMD_SECOND);
    assert_int_equal(moment("+1.5m").elapsed_ns, 90 * GMD_SECOND);
}

TEST(test_moments_on_the_clock)
{
    assert_int_equal(moment("1769857200.5").unix_ns, NOON * GMD_SECOND + 500 * GMD_MS);
    assert_int_equal(moment("10m ago").unix_ns, (NOON - 600) * GMD_SECOND);
    assert_int_equal(moment("11:59:30.25").unix_ns, (NOON - 30) * GMD_SECOND + 250 * GMD_MS);
    assert_int_equal(moment("13:00").unix_ns, (NOON + 3600 - 86400) * GMD_SECOND);
    assert_int_equal(moment("2026-01-31 12:00").unix_ns, NOON * GMD_SECOND);
    assert_int_equal(moment("2026-01-31T11:00:00Z").unix_ns, NOON * GMD_SECOND);
    assert_int_equal(moment("2026-01-31T13:00+02:00").unix_ns, NOON * GMD_SECOND);
}

TEST(test_what_is_no_moment_is_refused)
{
    static const char *const texts[] = {"",           "-5",  "25:00",  "2026-02-30 12:00",
                                        "2026-01-31", "ago", "12:00x", "soon"};
    struct gmd_time_argument parsed;
    for (size_t i = 0; i < GMD_COUNT(texts); i++)
        assert_int_equal(gmd_time_argument_parse(&parsed, texts[i], NOON * GMD_SECOND), -EINVAL);
}

TEST(test_a_value_follows_in_the_same_word_or_the_next)
{
    struct gmd_options options;
    struct gmd_error error;
    gmd_options_init(&options);

    assert_int_equal(gmd_options_take(&options, (char *[]){"--top=3", NULL}, &error), 1);
    assert_int_equal(gmd_options_take(&options, (char *[]){"-oout", NULL}, &error), 1);
    assert_int_equal(gmd_options_take(&options, (char *[]){"--rank", "0", NULL}, &error), 2);
    assert_int_equal(options.top, 3);
    assert_string_equal(options.output, "out");
    assert_true(options.selector.has_rank);

    assert_int_equal(gmd_options_take(&options, (char *[]){"-o", "--", NULL}, &error), -EINVAL);
    assert_int_equal(gmd_options_take(&options, (char *[]){"--js", NULL}, &error), -EINVAL);
    gmd_options_deinit(&options);
}

TEST(test_a_capture_path_expands_only_what_it_knows)
{
    struct gmd_error error;
    char *path = gmd_capture_path("a%%%p-%r", 42, 7, &error);
    assert_string_equal(path, "a%42-7");
    free(path);
    assert_null(gmd_capture_path("a%x", 1, 1, &error));
    assert_null(gmd_capture_path("a%", 1, 1, &error));
}

int main(void)
{
    setenv("TZ", "CET-1", 1);
    tzset();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_moments_by_name_and_after_the_start),
        cmocka_unit_test(test_moments_on_the_clock),
        cmocka_unit_test(test_what_is_no_moment_is_refused),
        cmocka_unit_test(test_a_value_follows_in_the_same_word_or_the_next),
        cmocka_unit_test(test_a_capture_path_expands_only_what_it_knows),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
