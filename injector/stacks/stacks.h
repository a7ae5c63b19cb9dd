/*
 * This folder takes the calling thread's stack, native and Python, and gives it an id in the
 * dictionary. It runs on the job's threads.
 */
#ifndef GMD_INJECTOR_STACKS_STACKS_H
#define GMD_INJECTOR_STACKS_STACKS_H

#include <stdbool.h>
#include <stdint.h>

#include "injector/stacks/image.h"

/* Takes the loader's lock, which nothing else here does. Call once, from cuInit or later, and never
 * in a forked child. */
void gmd_stacks_init(bool takes_stacks);

/* Any thread. Returns 0 if no stacks are taken, and when there is no room for a new stack. */
uint32_t gmd_stacks_capture(void);

/* The same with only the Python frames, which is several times quicker, if the thread has any. */
uint32_t gmd_stacks_capture_python(void);

/* Returns a bit for each of the functions that has a frame on the calling thread's stack. */
unsigned gmd_stacks_find_native(const struct gmd_address_range *functions, size_t n_functions);

/* Gives each library on the calling thread's stack its module, and defines no stack. */
void gmd_stacks_note_modules(void);

/* Offers the calling thread's Python frames, innermost first, until one gives other than 0. */
typedef int gmd_python_match_fn(const char *function, const char *file);
int gmd_stacks_find_python(gmd_python_match_fn *match);

/* False until the interpreter that the whole process sees has started, and once it shuts down. */
bool gmd_stacks_python_runs(void);

/* The highest module id whose definition is in the dictionary. Any thread. */
uint32_t gmd_stacks_n_modules(void);

/* Returns a read-only, close-on-exec descriptor of the very file that was loaded, or -errno. */
int gmd_stacks_open_module(uint32_t module);

#endif
