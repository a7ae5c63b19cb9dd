/*
 * Splits UTF-8 text into lines. LF, CRLF and a lone CR each end one, and a byte-order mark at the
 * start of one is dropped, as joined files have several. The text may come in pieces of any size.
 */
#ifndef GMD_LINES_H
#define GMD_LINES_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include "common/error.h"

#define GMD_LINE_MAX_BYTES 65536U

/* May change the line, which has no ending. Returns 0, or a negative errno with error filled in. */
typedef int gmd_line_fn(void *context, char *line, uint64_t number, struct gmd_error *error);

/* Starts as all zeros. */
struct gmd_lines {
    uint64_t n_taken; /* A failure is thus in line n_taken + 1. */
    bool follows_cr;
    size_t length;
    char text[GMD_LINE_MAX_BYTES + 1];
};

/*
 * Visits each line that the piece completes. Returns 0, the visitor's failure, or -EBADMSG for a
 * line that is too long or holds a NUL byte. Feed it nothing more after a failure.
 */
__attribute__((warn_unused_result)) int gmd_lines_feed(struct gmd_lines *lines, const void *data,
                                                       size_t size_bytes, gmd_line_fn *visit,
                                                       void *context, struct gmd_error *error);

/* The text after the last line ending, which may be empty. */
char *gmd_lines_rest(struct gmd_lines *lines);

/* Visits every line of a file, ended or not. An error begins with "name:number: ". */
__attribute__((warn_unused_result)) int gmd_lines_read(FILE *file, const char *name,
                                                       gmd_line_fn *visit, void *context,
                                                       struct gmd_error *error);

#endif
