/*
 * While the subscription is replaced, CUPTI raises no callbacks. Our handlers must still hear a
 * driver call's exit if, and only if, they have heard its entry.
 */
#ifndef GMD_INJECTOR_CUPTI_OPEN_CALLS_H
#define GMD_INJECTOR_CUPTI_OPEN_CALLS_H

#include <stdbool.h>

/* Each returns false if we must not hear that callback. A true exit ends with gmd_open_calls_end.
 */
bool gmd_open_calls_enter(void);
bool gmd_open_calls_may_exit(void);
void gmd_open_calls_end(void);

/* Hides new calls, and waits for up to a second until other threads have ended theirs. */
void gmd_open_calls_drain(void);
void gmd_open_calls_resume(void);

#endif
