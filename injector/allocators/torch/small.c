#include "injector/allocators/torch/small.h"

#include "common/clock.h"
#include "common/common.h"
#include "injector/base/base.h"
#include "injector/stacks/memo.h"

#define WINDOW_NS (2 * GMD_SECOND)
/* Growth is so many of the last 15 windows whose least was a record, or as many rises in a row. */
#define N_RISES 3U
#define RECENT_WINDOWS 0x7fffU
#define SAMPLING_NS (60 * GMD_SECOND)
#define LINES_PER_WINDOW 2000U
#define N_CLASSES 64U

enum share {
    NONE,
    SAMPLE,
    ALL
};

static _Atomic enum share share;
/* Devices may race for these, which only blurs the sample. */
static struct {
    _Atomic uint32_t n_made;
    _Atomic uint32_t one_in;
} classes[N_CLASSES];

/* The rest is the prober's. */
static struct floor {
    uint64_t last_bytes;
    uint64_t record_bytes;
    unsigned records; /* A bit for each window, the newest lowest. */
    unsigned n_rises;
} floors[GMD_TORCH_DEVICES];
static uint32_t n_made_before[N_CLASSES];
static uint64_t window_end_ns;
static uint64_t sampling_end_ns;

void gmd_small_init(bool has_all_lines)
{
    share = has_all_lines ? ALL : NONE;
}

bool gmd_small_wants_line(uint64_t bytes)
{
    if (GMD_LOAD(share) != SAMPLE)
        return GMD_LOAD(share) == ALL;

    size_t i = gmd_memo_mix(0, bytes) % N_CLASSES;
    uint32_t n_made = GMD_LOAD(classes[i].n_made) + 1;
    uint32_t one_in = GMD_LOAD(classes[i].one_in);
    GMD_STORE(classes[i].n_made, n_made);
    /* At random, as every so many would keep missing the same line of a loop. */
    return one_in > 0 && gmd_memo_mix(gmd_memo_mix(bytes, n_made), 1) % one_in == 0;
}

bool gmd_small_is_sample(uint64_t bytes)
{
    return bytes < GMD_SMALL_TENSOR_BYTES && GMD_LOAD(share) != ALL;
}

/* Judges the least that small tensors held in the window, which no temporary moves. */
static bool is_growing(struct floor *floor, struct gmd_torch_device *device)
{
    uint64_t least_bytes =
        atomic_exchange(&device->least_small_bytes, GMD_LOAD(device->small_bytes));

    floor->records = (floor->records << 1 | (least_bytes > floor->record_bytes)) & RECENT_WINDOWS;
    floor->n_rises = least_bytes > floor->last_bytes ? floor->n_rises + 1 : 0;
    floor->record_bytes = GMD_MAX(floor->record_bytes, least_bytes);
    floor->last_bytes = least_bytes;
    return floor->n_rises >= N_RISES ||
           (floor->n_rises > 0 && (unsigned)__builtin_popcount(floor->records) >= N_RISES);
}

/* A size has no share until it has been counted for a window. */
static void share_out(void)
{
    uint32_t counts[N_CLASSES];
    uint32_t n_used = 0;

    for (size_t i = 0; i < N_CLASSES; i++) {
        counts[i] = GMD_LOAD(classes[i].n_made) - n_made_before[i];
        n_made_before[i] += counts[i];
        n_used += counts[i] > 0;
    }
    for (size_t i = 0; i < N_CLASSES; i++)
        if (counts[i] > 0)
            GMD_STORE(classes[i].one_in, 1 + counts[i] / (LINES_PER_WINDOW / n_used));
}

void gmd_small_plan(uint64_t now_ns)
{
    if (share == ALL || !gmd_host.stacks || now_ns < window_end_ns)
        return;

    window_end_ns = now_ns + WINDOW_NS;
    for (size_t i = 0; i < GMD_TORCH_DEVICES; i++)
        if (GMD_LOAD(gmd_torch_devices[i].gpu) && is_growing(&floors[i], &gmd_torch_devices[i]))
            sampling_end_ns = now_ns + SAMPLING_NS;
    share_out();
    share = now_ns < sampling_end_ns ? SAMPLE : NONE;
}
