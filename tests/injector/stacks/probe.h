/* The injector's stack code in a library of its own, with no driver and no daemon around it. */
#ifndef GMD_TESTS_INJECTOR_STACKS_PROBE_H
#define GMD_TESTS_INJECTOR_STACKS_PROBE_H

#include <stdbool.h>

#include "proto/report.pb-c.h"

#pragma GCC visibility push(default)

/* With PROBE_OLD_GLIBC set, glibc seems older than 2.35. */
void probe_init(void);
uint32_t probe_capture(void);
int probe_open_module(uint32_t module);

/* Makes the nth allocation from now fail; 0 for none. Returns whether the last one did. */
bool probe_fail_allocation(int n);

/* Captures for ever, and without the GIL if it is called through ctypes. */
void probe_spin(void);

/* Captures many times, and leaves the mean time of one in probe_time_taken_ns. */
uint32_t probe_time_capture(void);
extern double probe_time_taken_ns;

/* What the dictionary holds, or NULL. One thread at a time. */
const Gmd__Stack *probe_stack(uint32_t id);
const Gmd__Module *probe_module(uint32_t id);

/* A line for each frame: "native PATH ADDRESS" or "python FILE LINE FUNCTION", with tabs. */
const char *probe_describe(uint32_t id);

#pragma GCC visibility pop

#endif
