/*
 * Says which library is at an address, and never takes the dynamic loader's lock to do so: another
 * thread may be inside dl_iterate_phdr, waiting for a lock that the allocating thread holds, such
 * as Python's GIL.
 */
#ifndef GMD_INJECTOR_STACKS_LOADER_H
#define GMD_INJECTOR_STACKS_LOADER_H

#include "injector/stacks/image.h"

/* Enough to look a known module up again. */
struct gmd_load_address {
    struct gmd_address_range extent;
    const char *name;
    uintptr_t dynamic;
};

/* This alone takes the lock, as loading the injector has just done. */
void gmd_loader_init(struct gmd_image *main_program);

/* For both, the address must be one that cannot be unloaded meanwhile: a caller's, for example. */
bool gmd_loader_place(struct gmd_load_address *out, uintptr_t address);
bool gmd_loader_image(struct gmd_image *out, uintptr_t address);

/* It too must be one that cannot be unloaded. Slow: it copies the whole list. */
bool gmd_loader_find(struct gmd_image *out, const char *file_name);

/* True before glibc 2.35, where an answer takes a system call for each library that is loaded. */
bool gmd_loader_is_slow(void);

#endif
