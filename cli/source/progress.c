#include "cli/source/progress.h"

#include <unistd.h>

#include "cli/render/fit.h"
#include "cli/render/label.h"
#include "common/clock.h"
#include "common/common.h"

#define PATIENCE_NS (200 * GMD_MS)
#define REDRAW_NS (100 * GMD_MS)
#define BAR_MAX_WIDTH 30U
#define WORDS_WIDTH 17U

void gmd_progress_init(struct gmd_progress *progress, const char *verb, uint64_t total_bytes)
{
    pid_t foreground = tcgetpgrp(STDERR_FILENO);

    *progress = (struct gmd_progress){.verb = verb, .total_bytes = total_bytes};
    gmd_screen_init(&progress->screen, stderr);
    progress->due_ns = foreground == getpgrp() ? gmd_now_ns() + PATIENCE_NS : UINT64_MAX;
}

static struct gmd_label describe(const struct gmd_progress *progress)
{
    if (progress->total_bytes == 0)
        return gmd_label("%s %s", progress->verb,
                         gmd_label_size((int64_t)progress->done_bytes).text);

    uint64_t done_bytes = GMD_MIN(progress->done_bytes, progress->total_bytes);
    size_t width = GMD_MIN(progress->screen.width - WORDS_WIDTH, BAR_MAX_WIDTH);
    struct gmd_label bar = gmd_label_bar(&progress->screen, (int64_t)done_bytes,
                                         (int64_t)progress->total_bytes, width);
    return gmd_label("%s %3d%% [%s%*s]", progress->verb,
                     (int)(100.0 * (double)done_bytes / (double)progress->total_bytes), bar.text,
                     (int)(width - GMD_MIN(gmd_fit_width(bar.text), width)), "");
}

void gmd_progress_add(struct gmd_progress *progress, uint64_t bytes)
{
    progress->done_bytes += bytes;
    if (progress->due_ns == UINT64_MAX || gmd_now_ns() < progress->due_ns)
        return;

    struct gmd_label line = describe(progress);
    size_t width = gmd_fit_width(line.text);
    progress->drawn_width = GMD_MAX(progress->drawn_width, width);
    fprintf(stderr, "\r%s%*s", line.text, (int)(progress->drawn_width - width), "");
    progress->due_ns = gmd_now_ns() + REDRAW_NS;
}

void gmd_progress_wipe(struct gmd_progress *progress)
{
    if (progress->drawn_width > 0)
        fprintf(stderr, "\r%*s\r", (int)progress->drawn_width, "");
    progress->drawn_width = 0;
}
