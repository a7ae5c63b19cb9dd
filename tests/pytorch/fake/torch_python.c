#include "tests/pytorch/fake/native.h"

uint64_t binding_take_segment(uint64_t bytes, fake_pool_fn *pool)
{
    return library_take_segment(bytes, pool);
}

void binding_set_requires_grad(struct fake_object *tensor)
{
    c10_set_requires_grad(tensor, true);
}

void binding_evaluate(void (*action)(void))
{
    library_evaluate(action);
}

void binding_get_blas_handle(void (*action)(void))
{
    library_get_blas_handle(action);
}
