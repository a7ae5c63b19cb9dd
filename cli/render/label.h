/* Figures as short text. GMD_UNKNOWN and NAN become "-". */
#ifndef GMD_CLI_RENDER_LABEL_H
#define GMD_CLI_RENDER_LABEL_H

#include "cli/base/answer.h"
#include "cli/render/screen.h"

/* The text lasts to the end of the calling expression. */
struct gmd_label {
    char text[128];
};

GMD_PRINTF(1) struct gmd_label gmd_label(const char *format, ...);

struct gmd_label gmd_label_size(int64_t bytes);
struct gmd_label gmd_label_size_of(json_object *object, const char *field);
/* With "~" in front unless it is exact. */
struct gmd_label gmd_label_size_marked(int64_t bytes, bool is_exact);
/* With its sign. */
struct gmd_label gmd_label_change(int64_t bytes);

struct gmd_label gmd_label_id(int64_t id);
/* "1,234,567". */
struct gmd_label gmd_label_count(int64_t count);
/* "1 process", "2 processes". */
struct gmd_label gmd_label_plural(int64_t count, const char *one, const char *many);
struct gmd_label gmd_label_percent(int64_t part, int64_t whole);

/* "850 ns", "12.3 ms", "4m 05s", "2d 03h". */
struct gmd_label gmd_label_seconds(double seconds);
struct gmd_label gmd_label_ns(int64_t ns);
/* Local date and time; or "+1.50 s" for a time from a file that has no wall clock. */
struct gmd_label gmd_label_time(double unix_seconds);

/* "PID 4211", or "The run" for an answer from a file that has no PID. */
struct gmd_label gmd_label_subject(json_object *answer);
/* The index, else the start of the UUID, which may be NULL. */
struct gmd_label gmd_label_gpu(int64_t index, const char *uuid);
/* The name if host is this machine or NULL, else the number. */
struct gmd_label gmd_label_user(int64_t uid, const char *host);

/* A bar that is `width` columns long, at most 40, when part is the whole. */
struct gmd_label gmd_label_bar(const struct gmd_screen *screen, int64_t part, int64_t whole,
                               size_t width);

#endif
