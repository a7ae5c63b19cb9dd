/*
 * Where each kernel was launched from. CUPTI's record of a kernel comes late and on another thread,
 * with the correlation id of its launch, so a callback notes each launch's place under that id.
 * The callback is on only while kernels are recorded, in a job that has used a region or a label.
 */
#ifndef GMD_INJECTOR_CUPTI_LAUNCH_PLACES_H
#define GMD_INJECTOR_CUPTI_LAUNCH_PLACES_H

#include "cuda/cupti.h"
#include "injector/ledger/places.h"

/* Call before opening a scope. Any thread of any process; next to free after the first time. */
void gmd_launch_places_expect(void);

/* Call before kernel records go on, and after they go off. */
void gmd_launch_places_set_recording(bool is_recording);

struct gmd_place gmd_launch_places_find(uint32_t correlation_id);

#endif
