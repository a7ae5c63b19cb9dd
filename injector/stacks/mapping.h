/* Which file the kernel has mapped at an address. */
#ifndef GMD_INJECTOR_STACKS_MAPPING_H
#define GMD_INJECTOR_STACKS_MAPPING_H

#include <limits.h>
#include <stdint.h>

/* Too big for the stack of a job's thread. */
struct gmd_mapping {
    uintptr_t start;
    uintptr_t end;
    uint64_t inode;
    char path[PATH_MAX + 128]; /* Where the file is now, or was when it was deleted. */
};

/* Returns 0, -ENOENT if no file is mapped there, or the error of reading /proc. */
int gmd_mapping_find(struct gmd_mapping *out, uintptr_t address);

#endif
