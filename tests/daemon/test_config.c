#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <errno.h>
#include <string.h>

#include "common/clock.h"
#include "common/common.h"
#include "common/units.h"
#include "tests/daemon/config_text.h"

static void test_every_way_of_saving_reads_the_same(void **state)
{
    (void)state;
    static const char *const texts[] = {
        "nvml_interval = 250ms\nmax_buffer_bytes = 2MiB\n",
        "\xef\xbb\xbfnvml_interval=250ms\r\nmax_buffer_bytes=2M",
        "# note\r\r\tNVML_Interval\t=\t0.25 # fast\rmax-buffer-bytes = \"2 MB\"  \r",
        "nvml_interval\xc2\xa0=\xc2\xa0'250ms'\n\n# caf\xe9\nmax_buffer_bytes = 2097152\n",
    };
    for (size_t i = 0; i < GMD_COUNT(texts); i++) {
        struct gmd_config config = gmd_config_defaults();
        struct gmd_error error;
        assert_int_equal(read_config_text(&config, texts[i], strlen(texts[i]), &error), 0);
        assert_int_equal(config.nvml_interval_ns, 250 * GMD_MS);
        assert_int_equal(config.max_buffer_bytes, 2 * GMD_MIB);
    }
}

static void test_an_error_names_line_and_cause_and_changes_nothing(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"max_ended = 1\r\n\r\nnonsense", "f:3: expected `key = value`"},
        {"max_ended = 1\ncolour = red", "f:2: unknown key \"colour\""},
        {"max_ended = 1\nmax_ended = 2", "f:2: max_ended was already set on line 1"},
        {"max_ended = -1", "f:1: max_ended: \"-1\" is not a whole number"},
        {"max_ended = 1,000", "\"1,000\" is not a whole number"},
        {"max_ended = 99999999999999999999999", "is out of range"},
        {"keep_ended =", "\"\" is not a duration"},
        {"keep_history = 30", "keep_history: \"30\" needs a unit"},
        {"max_buffer_bytes = 4x", "\"4x\" is not a size"},
        {"nvml_interval = 0", "below the minimum of 10ms"},
        {"\x1b[2J = 1", "\\x1b[2J"},
    };
    for (size_t i = 0; i < GMD_COUNT(cases); i++) {
        struct gmd_config config = gmd_config_defaults();
        struct gmd_error error;
        assert_int_equal(read_config_text(&config, cases[i][0], strlen(cases[i][0]), &error),
                         -EINVAL);
        if (!strstr(error.message, cases[i][1]))
            fail_msg("\"%s\" lacks \"%s\"", error.message, cases[i][1]);
        assert_int_equal(config.model.max_ended, gmd_config_defaults().model.max_ended);
    }
}

static void test_utf16_is_refused_by_name(void **state)
{
    (void)state;
    struct gmd_config config = gmd_config_defaults();
    struct gmd_error error;
    assert_int_equal(read_config_text(&config, "\xff\xfe#\0\n\0", 6, &error), -EBADMSG);
    assert_non_null(strstr(error.message, "UTF-16"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_every_way_of_saving_reads_the_same),
        cmocka_unit_test(test_an_error_names_line_and_cause_and_changes_nothing),
        cmocka_unit_test(test_utf16_is_refused_by_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
