/*
 * Remembers what was found out about a handle, so that a call that is made again costs one look-up
 * and takes no lock. It may forget anything. Any thread.
 */
#ifndef GMD_INJECTOR_CALLS_SEEN_H
#define GMD_INJECTOR_CALLS_SEEN_H

#include <stdint.h>

/* The driver gives a handle out again once its object is gone, so a key also says when it is of. */
enum gmd_handle_kind {
    GMD_HANDLE_CODE,
    GMD_HANDLE_GRAPH,
};

uint64_t gmd_seen_key(enum gmd_handle_kind kind, const void *handle, const void *context);

/* A key for one use of the handle among several. */
uint64_t gmd_seen_vary(uint64_t key, uint64_t word);

/* Before a handle of the kind can come to mean something else. */
void gmd_seen_forget(enum gmd_handle_kind kind);

/* NULL if there is nothing under the key. */
void *gmd_seen_find(uint64_t key);
void gmd_seen_put(uint64_t key, void *value);

#endif
