/* What the client's unit tests share. */
#ifndef GMD_TESTS_CLI_SUPPORT_H
#define GMD_TESTS_CLI_SUPPORT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "cli/base/answer.h"
#include "common/common.h"

#define TEST(name) static void name(void **state __attribute__((unused)))

/* json-c takes single quotes too, which keeps the literals readable. */
static inline json_object *parse(const char *text)
{
    json_object *object = json_tokener_parse(text);
    assert_non_null(object);
    return object;
}

#endif
