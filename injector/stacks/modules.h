/*
 * The executables and libraries that stacks pass through. A module is one file at one address: it
 * never changes and is never freed, and a file loaded in its place later is another module.
 */
#ifndef GMD_INJECTOR_STACKS_MODULES_H
#define GMD_INJECTOR_STACKS_MODULES_H

#include <stdatomic.h>

#include "injector/stacks/loader.h"
#include "injector/stacks/python.h"

struct gmd_module {
    struct gmd_address_range extent;
    uintptr_t bias;
    uint32_t id;
    bool is_main;
    bool has_build_id;
    struct gmd_python python; /* Zero unless the module is an interpreter that can be read. */

    struct gmd_address_range unwind_index;   /* .eh_frame_hdr, or zero. */
    struct gmd_address_range unwind_segment; /* What may be read around it. */

    /* What tells this file from another: its build id, or else its program headers. */
    struct gmd_address_range signature;
    const uint8_t *signature_copy;
    int64_t signature_offset; /* In the file. */
    uint64_t inode;           /* 0 if it is unknown, or the build id makes it needless. */

    struct gmd_address_range
        headers; /* The program headers if they are in the first page, else zero. */
    const uint8_t *headers_copy;

    struct gmd_load_address placement; /* With a copy of the name. */
    const char *path;                  /* Absolute, if that could be found out. */
    _Atomic uint64_t seen_epoch;       /* The last gmd_epoch in which it was loaded. */
};

#define GMD_MODULES_RECENT 8U

/* Remembers answers for the length of one walk, during which none of its modules can go away. */
struct gmd_module_finder {
    const struct gmd_module *recent[GMD_MODULES_RECENT];
    size_t n_found;
    uint64_t epoch;  /* 0 unless the loader's answers are to be kept. */
    bool has_failed; /* A library could not be given a module. */
};

void gmd_modules_init(void);

void gmd_module_finder_init(struct gmd_module_finder *finder);

/*
 * Returns the module that holds the address, which must be one that cannot be unloaded meanwhile,
 * and defines it at first sight. NULL for generated code, and when there is no room.
 */
const struct gmd_module *gmd_module_find(struct gmd_module_finder *finder, uintptr_t address);

/*
 * Before reading the memory of a module that was just found. An answer that was kept can be out of
 * date while another thread is inside dlclose.
 */
bool gmd_module_is_loaded(const struct gmd_module *module);

/* NULL if there is no such module. */
const struct gmd_module *gmd_module_by_id(uint32_t id);

#endif
