/* A function for each call of calls/list.h, with that call's signature, to stand in its slot. */
#ifndef GMD_INJECTOR_HOOKS_THUNKS_H
#define GMD_INJECTOR_HOOKS_THUNKS_H

#include "injector/calls/calls.h"

extern void *const gmd_thunks[GMD_N_CALLS];

/* What each thunk passes its call on to. Set it before the thunk can be reached. */
extern void *gmd_thunk_targets[GMD_N_CALLS];

/*
 * Calls an entry point of the driver's with arguments that it would refuse. Returns the call whose
 * thunk that reached, which passes nothing on; or GMD_N_CALLS.
 */
enum gmd_call_id gmd_thunks_try(void *entry, enum gmd_call_id like);

/* Until this, the thunks only pass calls on. */
void gmd_thunks_arm(void);

#endif
