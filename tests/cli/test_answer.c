#include <math.h>
#include <sys/resource.h>

#include "cli/render/label.h"
#include "cli/source/demangle.h"
#include "cli/source/source.h"
#include "tests/cli/support.h"

TEST(test_what_is_missing_or_mistyped_is_unknown)
{
    json_object *object = parse("{'null': null, 'text': '7', 'number': 7}");
    assert_true(gmd_field_int(object, "null") == GMD_UNKNOWN);
    assert_true(gmd_field_int(object, "text") == GMD_UNKNOWN);
    assert_true(gmd_field_int(NULL, "number") == GMD_UNKNOWN);
    assert_true(isnan(gmd_field_real(object, "missing")));
    assert_string_equal(gmd_field_text(object, "number", "-"), "-");
    assert_int_equal(gmd_length(object), 0);
    json_object_put(object);
}

TEST(test_a_sum_with_an_unknown_term_is_unknown)
{
    json_object *list = parse("[{'a': 1, 'b': 1}, {'a': 2, 'b': null}]");
    assert_int_equal(gmd_sum_field(list, "a"), 3);
    assert_true(gmd_sum_field(list, "b") == GMD_UNKNOWN);
    assert_true(gmd_add(INT64_MAX, 1) == GMD_UNKNOWN);
    json_object_put(list);
}

TEST(test_printed_json_cannot_steer_a_terminal)
{
    char *text;
    size_t length;
    FILE *out = open_memstream(&text, &length);
    json_object *answer = gmd_object_new();

    gmd_set_text(answer, "a", "\033[2J\x7f\xc2\x9b\xe2\x80\xae\xff/é");
    gmd_answer_print(out, answer);
    fclose(out);
    assert_string_equal(text, "{\"a\":\"\\u001b[2J\\u007f\\u009b\\u202e\\ufffd/é\"}\n");
    json_object_put(answer);
    free(text);
}

TEST(test_figures_read_well)
{
    assert_string_equal(gmd_label_size(GMD_UNKNOWN).text, "-");
    assert_string_equal(gmd_label_size_marked(1536, false).text, "~1.5 KiB");
    assert_string_equal(gmd_label_change(1024).text, "+1.0 KiB");
    assert_string_equal(gmd_label_count(-1234567).text, "-1,234,567");
    assert_string_equal(gmd_label_count(-123).text, "-123");
    assert_string_equal(gmd_label_percent(-1, 9999).text, "0.0%");
    assert_string_equal(gmd_label_percent(1, 0).text, "-");
    assert_string_equal(gmd_label_ns(GMD_UNKNOWN).text, "-");
    assert_string_equal(gmd_label_ns(999999).text, "1.0 ms");
    assert_string_equal(gmd_label_seconds(59.99).text, "1m 00s");
    assert_string_equal(gmd_label_seconds(90000).text, "1d 01h");
    assert_string_equal(gmd_label_user(0, "another host").text, "0");
}

TEST(test_only_mangled_names_are_demangled)
{
    char *name = gmd_demangle("_Z5scaleIfEvi");
    assert_string_equal(name, "void scale<float>(int)");
    free(name);
    assert_null(gmd_demangle("f"));
    assert_null(gmd_demangle("_Z"));
}

TEST(test_a_lack_of_memory_is_not_blamed_on_the_answer)
{
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
    skip();
#endif
    char *text = gmd_sprintf("{\"text\": \"%*s\"}", 8 << 20, "");
    json_object *answer = NULL;
    struct gmd_error error;
    struct rlimit before;

    assert_int_equal(getrlimit(RLIMIT_AS, &before), 0);
    assert_int_equal(setrlimit(RLIMIT_AS, &(struct rlimit){0, before.rlim_max}), 0);
    int r = gmd_answer_parse(&answer, text, &error);
    assert_int_equal(setrlimit(RLIMIT_AS, &before), 0);
    assert_int_equal(r, -ENOMEM);
    assert_string_equal(error.message, "out of memory");
    assert_int_equal(gmd_answer_parse(&answer, "{", &error), -EPROTO);
    free(text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_what_is_missing_or_mistyped_is_unknown),
        cmocka_unit_test(test_a_sum_with_an_unknown_term_is_unknown),
        cmocka_unit_test(test_printed_json_cannot_steer_a_terminal),
        cmocka_unit_test(test_figures_read_well),
        cmocka_unit_test(test_a_lack_of_memory_is_not_blamed_on_the_answer),
        cmocka_unit_test(test_only_mangled_names_are_demangled),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
