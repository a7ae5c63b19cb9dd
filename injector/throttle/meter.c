#include "injector/throttle/meter.h"

#include "common/clock.h"
#include "common/common.h"

/* An idle GPU starts a launch within 20 us, and switches contexts in 150. */
#define LATE_NS INT64_C(300000)
#define NEIGHBOUR_MEMORY_NS (5 * GMD_SECOND)

void gmd_meter_init(struct gmd_busy_meter *meter)
{
    *meter = (struct gmd_busy_meter){0};
    gmd_preemption_filter_init(&meter->filter);
}

void gmd_meter_deinit(struct gmd_busy_meter *meter)
{
    gmd_preemption_filter_deinit(&meter->filter);
}

uint64_t gmd_meter_add(struct gmd_busy_meter *meter, const struct gmd_gpu_work *work,
                       uint64_t now_ns)
{
    if (work->is_transfer) {
        gmd_busy_add(&meter->transfers, work->start_ns, work->end_ns);
        return 0;
    }

    /* One kernel can serve several layers of a model. What ran before it tells them apart. */
    uint64_t before = meter->previous.stream == work->stream ? meter->previous.kind : 0;
    uint64_t kind = gmd_hash(&before, sizeof(before), work->kind);
    meter->previous = *work;

    uint64_t duration_ns = work->end_ns - work->start_ns;
    uint64_t own_ns = gmd_preemption_filter_own_ns(&meter->filter, kind, duration_ns,
                                                   now_ns < meter->neighbour_until_ns);

    /* The kernel did run at its start and at its end, so the pause is put in the middle. */
    uint64_t head_ns = own_ns < duration_ns ? own_ns / 2 : own_ns;
    uint64_t charge_ns = gmd_busy_add(&meter->busy, work->start_ns, work->start_ns + head_ns);
    if (head_ns < own_ns)
        charge_ns += gmd_busy_add(&meter->busy, work->end_ns - (own_ns - head_ns), work->end_ns);

    meter->totals.charged_ns += charge_ns;
    meter->totals.others_ns += duration_ns - own_ns;
    return charge_ns;
}

void gmd_meter_note_cold_start(struct gmd_busy_meter *meter, uint64_t launch_ns, uint64_t start_ns)
{
    meter->cold_launch_ns = launch_ns;
    meter->cold_start_ns = start_ns;
}

void gmd_meter_judge(struct gmd_busy_meter *meter, uint64_t now_ns)
{
    uint64_t start_ns = meter->cold_start_ns;
    if (start_ns == 0)
        return;
    meter->cold_start_ns = 0;

    /* The GPU's clock may lag the host's, so delays count from the least of the recent ones. */
    int64_t delay_ns = (int64_t)(start_ns - meter->cold_launch_ns);
    meter->least_delay_ns = GMD_MIN(delay_ns, meter->least_delay_ns - meter->least_delay_ns / 64);
    meter->totals.n_cold_starts++;
    meter->totals.longest_delay_ns = GMD_MAX(meter->totals.longest_delay_ns, delay_ns);
    if (delay_ns - meter->least_delay_ns < LATE_NS)
        return;

    bool was_behind_own_work =
        gmd_busy_overlaps(&meter->busy, start_ns - LATE_NS, start_ns - 1) ||
        gmd_busy_overlaps(&meter->transfers, start_ns - LATE_NS, start_ns - 1);
    if (!was_behind_own_work) {
        meter->neighbour_until_ns = now_ns + NEIGHBOUR_MEMORY_NS;
        meter->totals.n_late_starts++;
    }
}
