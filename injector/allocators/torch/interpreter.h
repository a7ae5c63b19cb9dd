/* Starts watcher.py in the job's interpreter, and calls it. It is in no sys.path or sys.modules. */
#ifndef GMD_INJECTOR_ALLOCATORS_TORCH_INTERPRETER_H
#define GMD_INJECTOR_ALLOCATORS_TORCH_INTERPRETER_H

#include <stdbool.h>
#include <stdint.h>

/* The text of watcher.py. */
extern const char gmd_torch_watcher_source[];

/*
 * Has the main thread start the watcher at its next bytecode, which is before PyTorch's first
 * tensor. Needs no GIL. Returns NULL, or why that cannot be.
 */
const char *gmd_interpreter_invite(void);

bool gmd_interpreter_is_running(void);

/* Take and give back the GIL, on one thread only. */
int gmd_interpreter_enter(void);
void gmd_interpreter_leave(int entered, bool is_for_good);

/*
 * With the GIL. Starts the watcher if the main thread has not. Returns the nanoseconds until the
 * next look, 0 if it is still starting, or a negative number if there is to be none.
 */
int64_t gmd_interpreter_look(bool is_asked);

#endif
