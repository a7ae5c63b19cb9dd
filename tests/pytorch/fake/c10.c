#include "tests/pytorch/fake/native.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters) */

static _Atomic uint64_t n_reports;

void c10_report_usage(void *address, int64_t bytes, size_t allocated, size_t reserved,
                      struct fake_device device)
{
    n_reports++;
}

void c10_report_failure(int64_t bytes, size_t allocated, size_t reserved, struct fake_device device)
{
    n_reports++;
}

void c10_set_requires_grad(struct fake_object *tensor, bool requires_grad)
{
    tensor->header[1] = requires_grad;
}

uint64_t *c10_mutable_grad(struct fake_object *leaf)
{
    return &leaf->header[0];
}

uint64_t c10_n_reports(void)
{
    return n_reports;
}

/* NOLINTEND(misc-unused-parameters) */
