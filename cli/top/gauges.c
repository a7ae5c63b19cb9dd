#include "cli/top/gauges.h"

#include <math.h>
#include <stdlib.h>

#include "cli/render/process.h"
#include "common/common.h"

#define TALLEST_TREND 5U
#define SCALE_WIDTH 11U
#define MAX_NAME_WIDTH 24U
#define MAX_BAR_WIDTH 40U
#define MIN_BAR_WIDTH 4U
#define FIGURES_WIDTH 21U /* "530.0 MiB / 139.8 GiB" */
#define BUSY_WIDTH 11U

/* In columns. What has a width of 0 is left out. */
struct layout {
    size_t id, name, bar, busy, trend;
    size_t trend_lines; /* Below the bar; with 0 the trend is beside it. */
};

static enum gmd_style fullness_style(int64_t used_bytes, int64_t total_bytes)
{
    double share = (double)used_bytes / (double)total_bytes;
    if (share >= 0.95)
        return GMD_BAD;
    return share >= 0.8 ? GMD_WARNING : GMD_ACCENT;
}

static void put_padded(struct gmd_screen *screen, enum gmd_style style, const char *text,
                       size_t width)
{
    char *fitted = gmd_printable(text);
    gmd_fit_text(fitted, width);
    gmd_screen_put(screen, style, fitted);
    gmd_screen_pad(screen, width - gmd_fit_width(fitted));
    free(fitted);
}

/* One line of the trend, counted from the bottom. A column shows eighths of each line. */
static void draw_trend(struct gmd_screen *screen, const struct gmd_gauges *gauges,
                       json_object *device, size_t width, size_t line, size_t n_lines)
{
    static const char *const blocks[] = {" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    static const char *const letters[] = {" ", ".", ".", ":", ":", "=", "=", "#", "#"};
    int64_t total_bytes = gmd_field_int(device, "total_bytes");

    for (size_t age = width; age-- > 0;) {
        uint64_t tick = gauges->tick - age;
        int64_t bytes = gmd_trends_get(gauges->trends, device, tick);
        if (age > gauges->tick - gauges->trends->first_tick) {
            gmd_screen_pad(screen, 1);
        } else if (bytes <= 0 || total_bytes <= 0) {
            const char *mark = bytes == 0 ? "_" : "?";
            gmd_screen_put(screen, GMD_DIM, line == 0 ? mark : " ");
        } else {
            double height = ceil((double)bytes / (double)total_bytes * 8 * (double)n_lines);
            size_t level = (size_t)fmin(fmax(height - 8 * (double)line, 0), 8);
            gmd_screen_put(screen, fullness_style(bytes, total_bytes),
                           (screen->has_unicode ? blocks : letters)[level]);
        }
    }
}

static void draw_bar_line(struct gmd_screen *screen, json_object *device,
                          const struct layout *layout)
{
    int64_t used_bytes = gmd_field_int(device, "used_bytes");
    int64_t total_bytes = gmd_field_int(device, "total_bytes");
    int64_t busy = gmd_field_int(device, "utilization_percent");

    put_padded(screen, GMD_BOLD, gmd_label("GPU %s", gmd_process_gpu(device).text).text,
               layout->id);
    if (layout->name > 0) {
        gmd_screen_pad(screen, 2);
        put_padded(screen, GMD_PLAIN, gmd_field_text(device, "name", "-"), layout->name - 2);
    }
    if (layout->bar > 0) {
        gmd_screen_put(screen, GMD_DIM, " [");
        put_padded(screen, fullness_style(used_bytes, total_bytes),
                   gmd_label_bar(screen, used_bytes, total_bytes, layout->bar).text, layout->bar);
        gmd_screen_put(screen, GMD_DIM, "]");
    }
    gmd_screen_put(screen, GMD_BOLD, gmd_label(" %9s", gmd_label_size(used_bytes).text).text);
    gmd_screen_put(screen, GMD_PLAIN, gmd_label(" / %-9s", gmd_label_size(total_bytes).text).text);
    if (layout->busy > 0)
        gmd_screen_put(
            screen, GMD_PLAIN,
            gmd_label(" %3s%s busy ", gmd_label_id(busy).text, busy >= 0 ? "%" : " ").text);
}

static void draw_gauge(struct gmd_screen *screen, const struct gmd_gauges *gauges,
                       json_object *device, const struct layout *layout)
{
    draw_bar_line(screen, device, layout);
    if (layout->trend_lines == 0)
        draw_trend(screen, gauges, device, layout->trend, 0, 1);
    gmd_screen_newline(screen);

    for (size_t line = layout->trend_lines; line-- > 0;) {
        struct gmd_label scale = {""};
        if (line == layout->trend_lines - 1)
            scale = gmd_label_size_of(device, "total_bytes");
        else if (line == 0)
            scale =
                gmd_label("-%s", gmd_label_ns((int64_t)(layout->trend * gauges->interval_ns)).text);
        gmd_screen_put(screen, GMD_DIM,
                       gmd_label("%9s %s", scale.text, screen->has_unicode ? "│" : "|").text);
        draw_trend(screen, gauges, device, layout->trend, line, layout->trend_lines);
        gmd_screen_newline(screen);
    }
}

static size_t take(size_t *room, size_t wanted, size_t kept)
{
    size_t taken = *room >= wanted + kept ? wanted : 0;
    *room -= taken;
    return taken;
}

static struct layout lay_out(json_object *devices, size_t width, size_t lines_each)
{
    struct layout layout = {0};
    size_t name_width = 0;
    GMD_EACH (device, devices) {
        size_t id_width = gmd_fit_width(gmd_label("GPU %s", gmd_process_gpu(device).text).text);
        size_t own_width = gmd_fit_width(gmd_field_text(device, "name", "-"));
        layout.id = GMD_MAX(layout.id, id_width);
        name_width = GMD_MAX(name_width, GMD_MIN(own_width, MAX_NAME_WIDTH));
    }

    bool is_tall = lines_each > 2 && width >= 3 * (size_t)SCALE_WIDTH;
    size_t fixed = layout.id + FIGURES_WIDTH + sizeof(" []");
    size_t room = width > fixed ? width - fixed : 0;
    layout.busy = take(&room, BUSY_WIDTH, is_tall ? 10 : 20);
    layout.name = take(&room, name_width + 2, is_tall ? 10 : 30);
    layout.bar = GMD_MIN(is_tall ? room : room * 2 / 5, MAX_BAR_WIDTH);
    if (layout.bar < MIN_BAR_WIDTH)
        layout.bar = room < MIN_BAR_WIDTH ? 0 : room;

    layout.trend_lines = is_tall ? GMD_MIN(lines_each - 1, TALLEST_TREND) : 0;
    layout.trend = GMD_MIN(is_tall ? width - SCALE_WIDTH : room - layout.bar, GMD_TREND_TICKS);
    return layout;
}

void gmd_draw_gauges(struct gmd_screen *screen, const struct gmd_gauges *gauges, size_t max_lines)
{
    size_t n_devices = gmd_length(gauges->devices);
    if (n_devices == 0 || max_lines == 0)
        return;

    struct layout layout = lay_out(gauges->devices, screen->width, max_lines / n_devices);
    size_t n_shown = n_devices <= max_lines ? n_devices : max_lines - 1;
    for (size_t i = 0; i < n_shown; i++)
        draw_gauge(screen, gauges, gmd_item(gauges->devices, i), &layout);
    if (n_shown < n_devices) {
        gmd_screen_put(screen, GMD_DIM,
                       gmd_label("... no room for %zu of the GPUs", n_devices - n_shown).text);
        gmd_screen_newline(screen);
    }
}
