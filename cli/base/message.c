#include "cli/base/message.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/text.h"

void gmd_say(const char *format, ...)
{
    char *text;
    GMD_FORMAT_ARGUMENTS(text, format);
    char *printable = gmd_printable(text);
    fprintf(stderr, "gpumemctl: %s\n", printable);
    free(printable);
    free(text);
}

int gmd_fail(const struct gmd_error *error)
{
    gmd_say("%s", error->message);
    return GMD_EXIT_FAILURE;
}

void *gmd_must(void *pointer)
{
    if (!pointer) {
        fputs("gpumemctl: out of memory\n", stderr);
        exit(GMD_EXIT_FAILURE);
    }
    return pointer;
}

char *gmd_sprintf(const char *format, ...)
{
    char *text;
    GMD_FORMAT_ARGUMENTS(text, format);
    return text;
}

char *gmd_printable(const char *text)
{
    size_t size_bytes = 4 * strlen(text) + 1; /* One byte becomes \x1b at worst. */
    char *printable = gmd_must(malloc(size_bytes));
    gmd_text_printable(printable, size_bytes, text);
    return printable;
}

char *gmd_shell_quote(const char *text)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
                                "0123456789_-+./:,@%";
    if (*text && text[strspn(text, plain)] == '\0')
        return gmd_must(strdup(text));

    char *quoted = gmd_must(malloc(4 * strlen(text) + 3));
    char *end = quoted;
    *end++ = '\'';
    for (; *text; text++) {
        if (*text == '\'')
            end = stpcpy(end, "'\\''");
        else
            *end++ = *text;
    }
    stpcpy(end, "'");
    return quoted;
}

char *gmd_quote_capture(const char *path)
{
    bool is_misread = path[0] == '-' || !path[strspn(path, "0123456789")] || !strcmp(path, "diff");
    char *operand = gmd_sprintf("%s%s", is_misread ? "./" : "", path);
    char *quoted = gmd_shell_quote(operand);

    free(operand);
    return quoted;
}
