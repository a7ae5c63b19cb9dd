/*
 * Notices that cuda-checkpoint has moved the process off its GPUs. The driver then holds up every
 * call, the prober's too, and has unmapped its devices. Asking the driver for the state would be
 * plainer, but that talks to the very thread which CRIU needs while it has the others frozen.
 */
#ifndef GMD_INJECTOR_PROBER_SUSPENSION_H
#define GMD_INJECTOR_PROBER_SUSPENSION_H

#include <stdbool.h>

/* On the prober, after each of its rounds. */
void gmd_suspension_note_round(bool has_context);

/* On the sender. It never calls CUDA, and is nearly free unless the prober is held up. */
bool gmd_suspension_check(void);

#endif
