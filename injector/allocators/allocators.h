/*
 * This folder sees into frameworks' own allocators. Each framework has an id, a folder below this
 * one that fills in a gmd_allocator, and a row in inject.c. The functions here call those of every
 * allocator that is switched on, on the thread that each names.
 */
#ifndef GMD_INJECTOR_ALLOCATORS_ALLOCATORS_H
#define GMD_INJECTOR_ALLOCATORS_ALLOCATORS_H

#include <stdint.h>

#include "proto/allocator.h"

struct gmd_allocator {
    const char *variable; /* Switches it on. */
    /* Inside cuInit, on the job's thread. It must run none of the framework's code there. */
    void (*start)(void);
    /* On the prober, when a client asks: posts fresh figures. It may wait 200 ms for them. */
    void (*sync)(void);
    /* At exit, on the job's thread. After it, nothing of the framework is touched. */
    void (*stop)(uint64_t deadline_ns);
};

/* Reads their variables. The allocators are borrowed for good. */
void gmd_allocators_init(const struct gmd_allocator *const allocators[GMD_N_ALLOCATORS]);

void gmd_allocators_start(void);
void gmd_allocators_sync(void);
void gmd_allocators_stop(uint64_t deadline_ns);

#endif
