/* The one way in which a failure is put into words. */
#ifndef GMD_ERROR_H
#define GMD_ERROR_H

#include <errno.h>

struct gmd_error {
    char message[512]; /* For a person: the cause, and what to do. Safe to print. */
};

/* The arguments may hold a job's text, whose control characters are spelled out, or the message. */
__attribute__((format(printf, 2, 3))) void gmd_error_set(struct gmd_error *error,
                                                         const char *format, ...);

/* Each is an expression with the value of its negative errno. */
#define GMD_FAIL(error, code, ...) (gmd_error_set(error, __VA_ARGS__), (code))
#define GMD_BAD_EVENT(error, ...) GMD_FAIL(error, -EBADMSG, __VA_ARGS__)

#endif
