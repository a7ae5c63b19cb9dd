/* Stands between the stack code and glibc, through the linker's --wrap. */
#include <stdlib.h>

#include "tests/injector/stacks/probe.h"

#define WRAP(name, ...)                                                                            \
    void *real_##name(__VA_ARGS__) __asm__("__real_" #name);                                       \
    void *wrap_##name(__VA_ARGS__) __asm__("__wrap_" #name);                                       \
    void *wrap_##name(__VA_ARGS__)

static int countdown;
static bool has_failed;

bool probe_fail_allocation(int n)
{
    bool had_failed = has_failed;
    countdown = n;
    has_failed = false;
    return had_failed;
}

static bool fails(void)
{
    if (countdown == 0 || --countdown > 0)
        return false;
    has_failed = true;
    return true;
}

WRAP(malloc, size_t size_bytes)
{
    return fails() ? NULL : real_malloc(size_bytes);
}

WRAP(calloc, size_t n_items, size_t item_bytes)
{
    return fails() ? NULL : real_calloc(n_items, item_bytes);
}

WRAP(realloc, void *old, size_t size_bytes)
{
    return fails() ? NULL : real_realloc(old, size_bytes);
}
