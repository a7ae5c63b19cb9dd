/* Exit statuses, and what gpumemctl says on stderr. */
#ifndef GMD_CLI_BASE_MESSAGE_H
#define GMD_CLI_BASE_MESSAGE_H

#include "common/error.h"
#include "model/ask.h"
#include "model/feed.h"
#include "model/walk.h"

#define GMD_PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

enum {
    GMD_EXIT_OK = 0,
    GMD_EXIT_FAILURE = 1,
    GMD_EXIT_USAGE = 2,
};

/* Prints "gpumemctl: " and one line, with control characters spelled out. */
GMD_PRINTF(1) void gmd_say(const char *format, ...);

/* Says the error, and returns GMD_EXIT_FAILURE. */
int gmd_fail(const struct gmd_error *error);

/* Returns pointer. If that is NULL, says that memory ran out and exits. */
__attribute__((returns_nonnull)) void *gmd_must(void *pointer);

/* Returns new heap text, never NULL. */
GMD_PRINTF(1) __attribute__((returns_nonnull)) char *gmd_sprintf(const char *format, ...);

/* Returns a heap copy of text that is safe on a terminal, never NULL. */
__attribute__((returns_nonnull)) char *gmd_printable(const char *text);

/* Returns heap text that a POSIX shell reads as the one word text. */
char *gmd_shell_quote(const char *text);
/* The same, with ./ in front where a command would not take the word for a capture. */
char *gmd_quote_capture(const char *path);

/* Sets the heap text `out` from the variable arguments that follow `format`. */
#define GMD_FORMAT_ARGUMENTS(out, format)                                                          \
    do {                                                                                           \
        va_list arguments;                                                                         \
        va_start(arguments, format);                                                               \
        if (vasprintf(&(out), format, arguments) < 0)                                              \
            (out) = NULL;                                                                          \
        va_end(arguments);                                                                         \
        (out) = gmd_must(out);                                                                     \
    } while (0)

#endif
