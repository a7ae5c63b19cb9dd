/*
 * This folder takes the calling thread's stack, native and Python, and gives it an id in the
 * dictionary. It runs on the job's threads.
 */
#ifndef GMD_INJECTOR_STACKS_STACKS_H
#define GMD_INJECTOR_STACKS_STACKS_H

#include <stdint.h>

/* Takes the loader's lock, which nothing else here does. Call once, from cuInit or later, and never
 * in a forked child. */
void gmd_stacks_init(void);

/* Any thread. Returns 0 before gmd_stacks_init, and when there is no room for a new stack. */
uint32_t gmd_stacks_capture(void);

/* The highest module id whose definition is in the dictionary. Any thread. */
uint32_t gmd_stacks_n_modules(void);

/* Returns a read-only, close-on-exec descriptor of the very file that was loaded, or -errno. */
int gmd_stacks_open_module(uint32_t module);

#endif
