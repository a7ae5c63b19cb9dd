#include "injector/stacks/peek.h"

#include <sys/uio.h>

/* Not memcpy, which a sanitizer watches. */
__attribute__((no_sanitize("address", "thread"))) static void
copy_in_place(uint8_t *out, const volatile uint8_t *from, size_t size_bytes)
{
    for (size_t i = 0; i < size_bytes; i++)
        out[i] = from[i];
}

bool gmd_copy(void *out, uintptr_t address, size_t size_bytes)
{
    struct iovec to = {out, size_bytes};
    struct iovec from = {(void *)gmd_pointer(address), size_bytes};

    /* Not the process's id, which names no memory once the first thread has exited. */
    ssize_t n_copied = process_vm_readv((pid_t)syscall(SYS_gettid), &to, 1, &from, 1, 0);
    if (n_copied >= 0 || errno == EFAULT)
        return n_copied == (ssize_t)size_bytes;

    if (!gmd_is_readable(address) || !gmd_is_readable(address + size_bytes - 1))
        return false;
    copy_in_place(out, gmd_pointer(address), size_bytes);
    return true;
}
