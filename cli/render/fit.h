/* Measures printable UTF-8 in terminal columns, and shortens it in place to fit a width. */
#ifndef GMD_CLI_RENDER_FIT_H
#define GMD_CLI_RENDER_FIT_H

#include <stddef.h>

size_t gmd_fit_width(const char *text);

/* The length in bytes of the longest start of text that fits. */
size_t gmd_fit_prefix(const char *text, size_t width);

typedef void gmd_fit_fn(char *text, size_t width);

/* Keeps the start, and ends it with "...". */
gmd_fit_fn gmd_fit_text;

/* Keeps the end, where the file's name and line are. */
gmd_fit_fn gmd_fit_path;

/* Gives up a C++ name's parameters, then its scopes, then its inner template arguments. */
gmd_fit_fn gmd_fit_symbol;

#endif
