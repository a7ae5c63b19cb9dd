/* libgpumem.so as a Kokkos tool. Kokkos looks these names up, and skips the hooks that we lack. */
#include <string.h>

#include "injector/cupti/launch_places.h"
#include "injector/ledger/allocations.h"
#include "injector/ledger/scopes.h"
#include "injector/regions/regions.h"
#include "injector/stacks/stacks.h"

/* The first field of Kokkos's settings. */
struct kokkos_settings {
    bool wants_fences;
};

typedef void begin_kernel_fn(const char *label, uint32_t device, uint64_t *out_id);
typedef void end_kernel_fn(uint64_t id);

#pragma GCC visibility push(default)
void kokkosp_request_tool_settings(uint32_t n_settings, struct kokkos_settings *settings);
void kokkosp_push_profile_region(const char *name);
void kokkosp_pop_profile_region(void);
begin_kernel_fn kokkosp_begin_parallel_for, kokkosp_begin_parallel_reduce,
    kokkosp_begin_parallel_scan;
end_kernel_fn kokkosp_end_parallel_for, kokkosp_end_parallel_reduce, kokkosp_end_parallel_scan;
#pragma GCC visibility pop

/* Else Kokkos would wait for the GPU around each kernel and region. */
void kokkosp_request_tool_settings(uint32_t n_settings, struct kokkos_settings *settings)
{
    if (n_settings >= 1)
        settings->wants_fences = false;
}

static void push(unsigned domain, const char *name)
{
    gmd_launch_places_expect();
    gmd_scopes_push(&(struct gmd_scope_name){.domain = domain, .name = name});
}

void kokkosp_push_profile_region(const char *name)
{
    push(GMD_DOMAIN_KOKKOS, name);
}

void kokkosp_pop_profile_region(void)
{
    gmd_scopes_pop(GMD_DOMAIN_KOKKOS);
}

#define KERNEL_HOOKS(pattern)                                                                      \
    void kokkosp_begin_parallel_##pattern(const char *label, uint32_t device, uint64_t *out_id)    \
    {                                                                                              \
        (void)device;                                                                              \
        *out_id = 0;                                                                               \
        push(GMD_DOMAIN_KERNEL_LABEL, label);                                                      \
    }                                                                                              \
    void kokkosp_end_parallel_##pattern(uint64_t id)                                               \
    {                                                                                              \
        (void)id;                                                                                  \
        gmd_scopes_pop(GMD_DOMAIN_KERNEL_LABEL);                                                   \
    }

KERNEL_HOOKS(for)
KERNEL_HOOKS(reduce)
KERNEL_HOOKS(scan)

bool gmd_kokkos_is_host(const struct gmd_kokkos_space *space)
{
    return strncmp(space->name, "Host", sizeof(space->name)) == 0 ||
           strncmp(space->name, "HBW", sizeof(space->name)) == 0;
}

void gmd_kokkos_add_host_view(const char *label, const void *address, uint64_t bytes)
{
    uint32_t stack = gmd_stacks_capture();
    gmd_ledger_lock();
    gmd_allocations_add(
        GMD_TABLE_VIEW, (uintptr_t)address,
        &(struct gmd_allocation){.bytes = bytes, .site = gmd_ledger_host_site(stack, label)});
    gmd_ledger_unlock();
}

void gmd_kokkos_remove_host_view(const void *address)
{
    struct gmd_allocation removed;
    gmd_ledger_lock();
    gmd_allocations_remove(GMD_TABLE_VIEW, (uintptr_t)address, &removed);
    gmd_ledger_unlock();
}

void gmd_kokkos_label_view(const char *label, const void *address, uint64_t bytes)
{
    gmd_ledger_lock();
    gmd_allocations_label((uintptr_t)address, bytes, label);
    gmd_ledger_unlock();
}
