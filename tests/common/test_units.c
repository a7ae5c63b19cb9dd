#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <errno.h>

#include "common/clock.h"
#include "common/common.h"
#include "common/units.h"

static void test_every_spelling_of_a_size_is_a_power_of_1024(void **state)
{
    static const struct {
        const char *text;
        uint64_t bytes;
    } cases[] = {{"4Gi", 4 * GMD_GIB},  {"4GB", 4 * GMD_GIB},     {"4g ", 4 * GMD_GIB},
                 {"0.5G", GMD_GIB / 2}, {"1.5G", 1536 * GMD_MIB}, {"08G", 8 * GMD_GIB},
                 {"512", 512},          {"2 KiB", 2048},          {"0", 0}};
    (void)state;

    for (size_t i = 0; i < GMD_COUNT(cases); i++) {
        uint64_t bytes = 1;
        assert_int_equal(gmd_parse_size(&bytes, cases[i].text), 0);
        assert_int_equal(bytes, cases[i].bytes);
    }
}

static void test_a_bad_size_is_refused_and_never_read_as_zero(void **state)
{
    static const char *const invalid[] = {"", "-1", "4x", "1e99g", "G", "1.2.3", "4 G B", "1,5G"};
    uint64_t bytes = 7;
    (void)state;

    for (size_t i = 0; i < GMD_COUNT(invalid); i++)
        assert_int_equal(gmd_parse_size(&bytes, invalid[i]), -EINVAL);
    assert_int_equal(gmd_parse_size(&bytes, "99999999T"), -ERANGE);
    assert_int_equal(gmd_parse_size(&bytes, "0.5"), -ERANGE);
    assert_int_equal(bytes, 7);
}

static void test_a_bare_duration_is_seconds(void **state)
{
    uint64_t ns;
    (void)state;

    assert_int_equal(gmd_parse_duration(&ns, "1.5"), 0);
    assert_int_equal(ns, 1500 * GMD_MS);
    assert_int_equal(gmd_parse_duration(&ns, "2m"), 0);
    assert_int_equal(ns, 120 * GMD_SECOND);
}

static void test_rounding_carries_into_the_next_unit(void **state)
{
    (void)state;

    assert_string_equal(gmd_format_size(1023).text, "1023 B");
    assert_string_equal(gmd_format_size(GMD_MIB - 1).text, "1.0 MiB");
    assert_string_equal(gmd_format_size(-1536).text, "-1.5 KiB");
    assert_string_equal(gmd_format_size(INT64_MIN).text, "-8.0 EiB");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_every_spelling_of_a_size_is_a_power_of_1024),
        cmocka_unit_test(test_a_bad_size_is_refused_and_never_read_as_zero),
        cmocka_unit_test(test_a_bare_duration_is_seconds),
        cmocka_unit_test(test_rounding_carries_into_the_next_unit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
