#include "tests/pytorch/fake/native.h"

typedef struct fake_list apply_fn(void (**node)(void), struct fake_list *gradients);

EXPORT apply_fn accumulate_apply __asm__(
    "_ZN5torch8autograd14AccumulateGrad5applyEOSt6vectorIN2at6TensorESaIS4_EE");
EXPORT apply_fn *const accumulate_table[] __asm__("_ZTVN5torch8autograd14AccumulateGradE") = {
    NULL, NULL, accumulate_apply};

struct fake_list accumulate_apply(void (**node)(void), struct fake_list *gradients)
{
    (*node)();
    return *gradients;
}

void library_accumulate(struct fake_object *gradient, void (*action)(void))
{
    struct fake_list list = {&gradient, &gradient + 1, &gradient + 1};
    apply_fn *const *volatile table = accumulate_table;

    if (table[2](&action, &list).end != list.end)
        __builtin_trap();
}

uint64_t library_take_segment(uint64_t bytes, fake_pool_fn *pool)
{
    return allocator_take_segment(bytes, pool);
}

void library_evaluate(void (*action)(void))
{
    action();
}

void library_get_blas_handle(void (*action)(void))
{
    action();
}
