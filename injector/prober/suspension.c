#include "injector/prober/suspension.h"

#include <stdatomic.h>

#include "common/clock.h"
#include "common/mappings.h"

#define HELD_UP_NS (200 * GMD_MS) /* Two of the prober's rounds. */
#define LOOK_PERIOD_NS (200 * GMD_MS)

/* When the prober last ended a round with the devices mapped; 0 if it cannot be told that way. */
static _Atomic uint64_t round_ns;

void gmd_suspension_note_round(bool has_context)
{
    static bool has_looked;
    static bool maps_devices; /* Not under WSL, for one. */

    if (has_context && !has_looked)
        maps_devices = gmd_has_mapping(GMD_THIS_PROCESS, GMD_CONTEXT_DEVICE) == 1;
    has_looked = has_context;
    round_ns = has_context && maps_devices ? gmd_now_ns() : 0;
}

bool gmd_suspension_check(void)
{
    static uint64_t looked_ns;
    static bool is_suspended;
    uint64_t last_ns = round_ns;
    uint64_t now_ns = gmd_now_ns();

    if (last_ns == 0 || now_ns < last_ns + HELD_UP_NS) {
        is_suspended = false;
    } else if (now_ns >= looked_ns + LOOK_PERIOD_NS) {
        is_suspended = gmd_has_mapping(GMD_THIS_PROCESS, GMD_CONTEXT_DEVICE) == 0;
        looked_ns = now_ns;
    }
    return is_suspended;
}
