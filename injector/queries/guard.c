/* Keeps queries apart from the calls that change or destroy what they ask about. */
#include <sched.h>
#include <stdatomic.h>

#include "common/clock.h"
#include "injector/queries/queries.h"

/* A query takes well under a microsecond, unless the driver is stuck. */
#define QUERIES_WAIT_NS (100 * GMD_MS)

static _Atomic uint64_t n_changes_begun;
static _Atomic uint64_t n_changes_ended;
static _Atomic uint32_t n_destroying;

/*
 * A round in the high half, and the samples under way in it in the low. A destruction that tires
 * of waiting starts the next round. Samples of earlier rounds then ask about no further handle,
 * and nobody waits for them again.
 */
static _Atomic uint64_t queries;

static uint32_t round_of(uint64_t word)
{
    return (uint32_t)(word >> 32);
}

bool gmd_sample_begin_queries(uint32_t *out_round)
{
    *out_round = round_of(queries++);
    return n_destroying == 0;
}

bool gmd_sample_may_query(uint32_t round)
{
    return round_of(queries) == round;
}

bool gmd_sample_end_queries(uint32_t round)
{
    uint64_t seen = queries;
    while (round_of(seen) == round)
        if (atomic_compare_exchange_weak(&queries, &seen, seen - 1))
            return true;
    return false;
}

void gmd_sample_begin_change(void)
{
    n_changes_begun++;
}

void gmd_sample_end_change(void)
{
    n_changes_ended++;
}

uint64_t gmd_sample_count_changes(void)
{
    return n_changes_ended;
}

bool gmd_sample_has_changed(uint64_t n_changes)
{
    return n_changes_begun != n_changes;
}

bool gmd_sample_is_changing(void)
{
    return gmd_sample_has_changed(gmd_sample_count_changes());
}

void gmd_sample_begin_destruction(void)
{
    n_destroying++;

    uint64_t deadline_ns = gmd_now_ns() + QUERIES_WAIT_NS;
    for (uint64_t seen; (uint32_t)(seen = queries) > 0; sched_yield())
        if (gmd_now_ns() >= deadline_ns &&
            atomic_compare_exchange_strong(&queries, &seen, (seen | UINT32_MAX) + 1))
            break;
}

void gmd_sample_end_destruction(void)
{
    n_destroying--;
}
