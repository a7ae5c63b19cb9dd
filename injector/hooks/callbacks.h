/* The back end that hears of the driver's calls from CUPTI. */
#ifndef GMD_INJECTOR_HOOKS_CALLBACKS_H
#define GMD_INJECTOR_HOOKS_CALLBACKS_H

#include "cuda/cupti.h"

/* Starts CUPTI, and asks for a callback for each call. Returns NULL, or why not. */
const char *gmd_callbacks_start(void);

/* A gmd_callback_fn. Under direct hooks it hears only the launches that cupti/launch.h asks for. */
void gmd_callbacks_hear(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data);

/* On the prober, after a sample. Returns NULL, or a literal that says why calls now go unseen. */
const char *gmd_callbacks_check(void);

#endif
