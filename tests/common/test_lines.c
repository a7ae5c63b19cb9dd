#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "common/common.h"
#include "common/lines.h"

static char joined[256];

static int join(void *context, char *line, uint64_t number, struct gmd_error *error)
{
    size_t length = strlen(joined);
    (void)context;
    if (strcmp(line, "bad") == 0)
        return GMD_FAIL(error, -EINVAL, "no good");
    snprintf(joined + length, sizeof(joined) - length, "%u=%s ", (unsigned)number, line);
    return 0;
}

static int read_text(const char *text, size_t size_bytes, struct gmd_error *error)
{
    FILE *file = fmemopen((void *)text, size_bytes, "r");
    joined[0] = '\0';
    int r = gmd_lines_read(file, "f", join, NULL, error);
    fclose(file);
    return r;
}

static void test_every_ending_gives_the_same_lines_in_pieces_of_any_size(void **state)
{
    static const char *const texts[] = {"one\n\ntwo\nrest", "one\r\n\r\ntwo\r\nrest",
                                        "one\r\rtwo\rrest", "\xef\xbb\xbfone\r\n\ntwo\rrest"};
    static struct gmd_lines lines;
    struct gmd_error error;
    (void)state;

    for (size_t i = 0; i < GMD_COUNT(texts); i++) {
        size_t length = strlen(texts[i]);
        for (size_t step = 1; step <= length; step++) {
            memset(&lines, 0, sizeof(lines));
            joined[0] = '\0';
            for (size_t at = 0; at < length; at += step)
                assert_int_equal(gmd_lines_feed(&lines, texts[i] + at, GMD_MIN(step, length - at),
                                                join, NULL, &error),
                                 0);
            assert_string_equal(joined, "1=one 2= 3=two ");
            assert_string_equal(gmd_lines_rest(&lines), "rest");
        }
        assert_int_equal(read_text(texts[i], length, &error), 0);
        assert_string_equal(joined, "1=one 2= 3=two 4=rest ");
    }
}

static void test_a_failure_names_its_line(void **state)
{
    static char long_line[GMD_LINE_MAX_BYTES + 1];
    struct gmd_error error;
    (void)state;

    assert_int_equal(read_text("a\r\nbad\r\nc", 9, &error), -EINVAL);
    assert_string_equal(error.message, "f:2: no good");
    assert_int_equal(read_text("\xff\xfe#\0\n\0", 6, &error), -EBADMSG);
    assert_non_null(strstr(error.message, "f:1: it holds a NUL byte"));
    memset(long_line, 'x', sizeof(long_line));
    assert_int_equal(read_text(long_line, sizeof(long_line) - 1, &error), 0);
    assert_int_equal(read_text(long_line, sizeof(long_line), &error), -EBADMSG);
    assert_string_equal(error.message, "f:1: it is over 65536 bytes long");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_every_ending_gives_the_same_lines_in_pieces_of_any_size),
        cmocka_unit_test(test_a_failure_names_its_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
