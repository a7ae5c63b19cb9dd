#include "injector/limits/compute.h"

#include <stdatomic.h>

#include "injector/base/gpus.h"
#include "proto/proto.h"

static _Atomic bool is_limited;
static _Atomic bool has_cupti_failed;
static _Atomic uint32_t shares[GMD_GPUS_MAX]; /* By ordinal, which is known before the id is. */
static _Atomic uint32_t demands[GMD_GPUS_MAX + 1];

bool gmd_limits_has_compute(void)
{
    return is_limited;
}

uint32_t gmd_limits_share(uint32_t gpu)
{
    return shares[gmd_gpus_get(gpu)->ordinal];
}

void gmd_limits_note_demand(uint32_t gpu, uint32_t demand)
{
    demands[gpu] = demand;
}

void gmd_limits_note_cupti(bool has_failed)
{
    has_cupti_failed = has_failed;
}

bool gmd_limits_cannot_throttle(void)
{
    return is_limited && has_cupti_failed;
}

void gmd_limits_set_has_compute(bool has_compute)
{
    is_limited = has_compute;
}

void gmd_limits_set_share(int ordinal, uint32_t share)
{
    shares[ordinal] = share;
}

uint32_t gmd_limits_demand(uint32_t gpu)
{
    return demands[gpu];
}
