/* Reading the process's own memory at addresses that are held as numbers. */
#ifndef GMD_INJECTOR_STACKS_PEEK_H
#define GMD_INJECTOR_STACKS_PEEK_H

#include <errno.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The smallest page of any supported machine. */
#define GMD_PAGE_BYTES ((uintptr_t)4096)

static inline const void *gmd_pointer(uintptr_t address)
{
    return (const void *)address; /* NOLINT(performance-no-int-to-ptr) */
}

/* Other functions' stack slots are read too, which a sanitizer would take for a bug. */
__attribute__((no_sanitize("address", "thread", "undefined"))) static inline uintptr_t
gmd_peek(uintptr_t address)
{
    return *(const uintptr_t *)gmd_pointer(address);
}

/* What was peeked at before is read before what follows. ThreadSanitizer allows no such fence. */
static inline void gmd_peek_fence(void)
{
#ifdef __SANITIZE_THREAD__
    atomic_signal_fence(memory_order_acquire);
#else
    atomic_thread_fence(memory_order_acquire);
#endif
}

/*
 * Asks the kernel, with no descriptor and no effect: rt_sigprocmask reads the new mask before it
 * rejects an unknown operation. Changes errno.
 */
static inline bool gmd_is_readable(uintptr_t address)
{
    return address >= GMD_PAGE_BYTES &&
           syscall(SYS_rt_sigprocmask, -1, address & ~(uintptr_t)7, NULL, sizeof(uint64_t)) < 0 &&
           errno == EINVAL;
}

/*
 * Reads at most a page of memory that may be unmapped, even at this moment. Where a sandbox forbids
 * the system call, the memory is tested first and then read in place. Changes errno.
 */
bool gmd_copy(void *out, uintptr_t address, size_t size_bytes);

#endif
