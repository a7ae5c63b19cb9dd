#include "common/lines.h"

#include <inttypes.h>
#include <string.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

char *gmd_lines_rest(struct gmd_lines *lines)
{
    size_t mark_bytes = strlen(BYTE_ORDER_MARK);

    lines->text[lines->length] = '\0';
    return lines->text + (strncmp(lines->text, BYTE_ORDER_MARK, mark_bytes) == 0 ? mark_bytes : 0);
}

static int end_line(struct gmd_lines *lines, gmd_line_fn *visit, void *context,
                    struct gmd_error *error)
{
    int r = visit(context, gmd_lines_rest(lines), lines->n_taken + 1, error);
    lines->n_taken += r == 0;
    lines->length = 0;
    return r;
}

int gmd_lines_feed(struct gmd_lines *lines, const void *data, size_t size_bytes, gmd_line_fn *visit,
                   void *context, struct gmd_error *error)
{
    const char *end = (const char *)data + size_bytes;
    int r = 0;

    for (const char *at = data; r == 0 && at < end; at++) {
        const char *start = at;
        while (at < end && *at != '\n' && *at != '\r' && *at != '\0')
            at++;
        size_t length = (size_t)(at - start);
        if (length > GMD_LINE_MAX_BYTES - lines->length)
            return GMD_BAD_EVENT(error, "it is over %u bytes long", GMD_LINE_MAX_BYTES);
        memcpy(lines->text + lines->length, start, length);
        lines->length += length;

        bool follows_cr = lines->follows_cr && length == 0;
        lines->follows_cr = at < end && *at == '\r';
        if (at == end)
            break;
        if (*at == '\0')
            return GMD_BAD_EVENT(error,
                                 "it holds a NUL byte; if the file is UTF-16, save it as UTF-8");
        if (*at == '\r' || !follows_cr)
            r = end_line(lines, visit, context, error);
    }
    return r;
}

int gmd_lines_read(FILE *file, const char *name, gmd_line_fn *visit, void *context,
                   struct gmd_error *error)
{
    struct gmd_lines lines = {0};
    char piece[BUFSIZ];
    int r = 0;

    for (size_t n; r == 0 && (n = fread(piece, 1, sizeof(piece), file)) > 0;)
        r = gmd_lines_feed(&lines, piece, n, visit, context, error);
    if (r == 0 && ferror(file))
        return GMD_FAIL(error, -EIO, "cannot read %s: %s", name, strerror(errno));
    if (r == 0 && lines.length > 0)
        r = end_line(&lines, visit, context, error);
    if (r < 0)
        gmd_error_set(error, "%s:%" PRIu64 ": %s", name, lines.n_taken + 1, error->message);
    return r;
}
