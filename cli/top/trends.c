#include "cli/top/trends.h"

#include <stdlib.h>
#include <string.h>

#include "cli/base/message.h"
#include "common/common.h"

struct sample {
    uint64_t tick;
    int64_t bytes;
    bool is_set;
};

struct gmd_trend {
    char *uuid;
    int64_t peak_bytes;
    uint64_t last_tick;
    struct sample samples[GMD_TREND_TICKS];
};

static struct gmd_trend *find(const struct gmd_trends *trends, json_object *device)
{
    for (size_t i = 0; i < trends->n_items; i++)
        if (gmd_field_is(device, "uuid", trends->items[i].uuid))
            return &trends->items[i];
    return NULL;
}

static struct gmd_trend *find_or_add(struct gmd_trends *trends, json_object *device)
{
    struct gmd_trend *trend = find(trends, device);
    if (trend)
        return trend;

    int r = gmd_array_reserve(&trends->items, &trends->capacity, trends->n_items + 1,
                              sizeof(*trends->items));
    gmd_must(r == 0 ? trends->items : NULL);
    trend = &trends->items[trends->n_items++];
    *trend = (struct gmd_trend){.peak_bytes = GMD_UNKNOWN};
    trend->uuid = gmd_must(strdup(gmd_field_text(device, "uuid", "")));
    return trend;
}

void gmd_trends_add(struct gmd_trends *trends, json_object *devices, uint64_t tick)
{
    if (trends->n_items == 0)
        trends->first_tick = tick;

    GMD_EACH (device, devices) {
        struct gmd_trend *trend = find_or_add(trends, device);
        struct sample *sample = &trend->samples[tick % GMD_TREND_TICKS];
        int64_t bytes = gmd_field_int(device, "used_bytes");
        int64_t peak_bytes = gmd_field_int(device, "peak_used_bytes");

        /* The daemon may sample more often. A new record of its own fell between two of ours. */
        if (trend->peak_bytes >= 0 && peak_bytes > trend->peak_bytes &&
            tick - trend->last_tick <= 1)
            bytes = GMD_MAX(bytes, peak_bytes);
        if (sample->is_set && sample->tick == tick)
            bytes = GMD_MAX(bytes, sample->bytes);
        *sample = (struct sample){tick, bytes, true};
        trend->peak_bytes = peak_bytes;
        trend->last_tick = tick;
    }
}

int64_t gmd_trends_get(const struct gmd_trends *trends, json_object *device, uint64_t tick)
{
    const struct gmd_trend *trend = find(trends, device);
    const struct sample *sample = trend ? &trend->samples[tick % GMD_TREND_TICKS] : NULL;
    return sample && sample->is_set && sample->tick == tick ? sample->bytes : GMD_UNKNOWN;
}

void gmd_trends_deinit(struct gmd_trends *trends)
{
    for (size_t i = 0; i < trends->n_items; i++)
        free(trends->items[i].uuid);
    free(trends->items);
    *trends = (struct gmd_trends){0};
}
