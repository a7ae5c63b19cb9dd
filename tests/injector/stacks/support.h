/* What the cmocka programs here share. */
#ifndef GMD_TESTS_INJECTOR_STACKS_SUPPORT_H
#define GMD_TESTS_INJECTOR_STACKS_SUPPORT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "tests/injector/stacks/sample.h"

#define SAMPLE TESTBIN "/libstacks_sample.so"
#define SAMPLE_VARIANT(name) TESTBIN "/libstacks_sample_" name ".so"

struct sample {
    void *library;
    uintptr_t bias;
    sample_fn *run;
    sample_fn *run_aligned;
    sample_fn *run_oddly;
    uint32_t (*recurse)(sample_callback *callback, int depth);
    const uint32_t *lines;
};

struct sample sample_open(const char *path);

/* Group fixtures: the tests run in an empty folder of their own. */
int enter_scratch_folder(void **state);
int leave_scratch_folder(void **state);

/* Writes a new, executable file in place of any that has the name. */
void write_file(const char *path, const void *data, size_t size_bytes);
void copy_file(const char *from, const char *to);

size_t count_descriptors(void);

#endif
