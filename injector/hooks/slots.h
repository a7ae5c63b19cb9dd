/*
 * Each function that the driver exports makes one indirect call, through a pointer of its own in
 * the driver's data: its slot. That is undocumented, so nothing about it is taken on trust.
 */
#ifndef GMD_INJECTOR_HOOKS_SLOTS_H
#define GMD_INJECTOR_HOOKS_SLOTS_H

#include <link.h>
#include <stdbool.h>

/* A loaded library's segments. */
struct gmd_segments {
    uintptr_t bias;
    const ElfW(Phdr) * headers;
    size_t n_headers;
};

/* Of the library that dlopen gave this handle for. */
bool gmd_segments_find(struct gmd_segments *out, void *library);

/*
 * Returns NULL with the slot in *out, or what is wrong. The slot lies in the library's data, can be
 * written, and points to code: the library's own, or that of a tool that came before us.
 */
const char *gmd_slot_find(void ***out, const struct gmd_segments *library, const void *function);

#endif
