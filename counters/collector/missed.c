#include "counters/collector/missed.h"

#include <stdio.h>

#define MISSED "some launches were not measured, as "

static const char *const causes[] = {
    [GMD_MISS_COLLECTIVE] =
        MISSED "a collective was still running, and waiting for it could have deadlocked the "
               "ranks; choose launches that come after a synchronize",
    [GMD_MISS_CAPTURE] =
        MISSED "another stream was being captured into a graph; skip past that part",
    [GMD_MISS_NO_NAME] =
        MISSED "the driver gave no name, and they might be collectives; try ncu on them",
    [GMD_MISS_EARLIER_FAILURE] =
        MISSED "earlier work in their context had failed; mend that error first",
    [GMD_MISS_FAILURE] = MISSED "they failed; if they succeed without counters, leave the replay "
                                "more memory, or ask for metrics that take one pass",
    [GMD_MISS_NO_VALUES] = MISSED "CUPTI gave no values for them; see whether ncu can measure them",
};

void gmd_miss_with(struct gmd_collector *collector, enum gmd_miss_cause cause, const char *message)
{
    uint32_t bit = 1U << cause;
    collector->n_failed++;
    if (!collector->is_over && !(atomic_fetch_or(&collector->causes_told, bit) & bit))
        collector->hooks->on_problem(collector, 0, message);
}

void gmd_miss(struct gmd_collector *collector, enum gmd_miss_cause cause)
{
    gmd_miss_with(collector, cause, causes[cause]);
}

void gmd_miss_shared(struct gmd_collector *collector, const char *how)
{
    char message[256];
    (void)snprintf(message, sizeof(message),
                   MISSED "memory may be shared (%s), and a replay could undo what another GPU or "
                          "process writes; ask for metrics that take one pass",
                   how);
    gmd_miss_with(collector, GMD_MISS_SHARING, message);
}
