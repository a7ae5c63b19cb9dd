/*
 * This folder makes libgpumem.so a tool of NVTX and of Kokkos, which name the regions that a job is
 * in. It runs on the job's threads, in any process, traced or not. Kokkos's Views may start the
 * injector, so they come through inject.c to the functions here.
 */
#ifndef GMD_INJECTOR_REGIONS_REGIONS_H
#define GMD_INJECTOR_REGIONS_REGIONS_H

#include <stdbool.h>
#include <stdint.h>

struct gmd_kokkos_space {
    char name[64];
};

bool gmd_kokkos_is_host(const struct gmd_kokkos_space *space);

/* These three are only for a process that has a ledger. */
void gmd_kokkos_add_host_view(const char *label, const void *address, uint64_t bytes);
void gmd_kokkos_remove_host_view(const void *address);
/* For a View on a GPU, which the driver's call has already entered. */
void gmd_kokkos_label_view(const char *label, const void *address, uint64_t bytes);

#endif
