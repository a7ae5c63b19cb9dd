/* Tells, with no lock and no system call, whether any library has been loaded or unloaded. */
#ifndef GMD_INJECTOR_STACKS_EPOCH_H
#define GMD_INJECTOR_STACKS_EPOCH_H

#include <link.h>
#include <stdint.h>

/* Takes the loader's lock. first is the main program's. */
void gmd_epoch_init(const struct link_map *first);

/* A number that changes with every library that comes or goes. 0 if that cannot be told. */
uint64_t gmd_epoch(void);

#endif
