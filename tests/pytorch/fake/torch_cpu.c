#include "tests/pytorch/fake/native.h"

struct node {
    struct fake_object leaf;
    bool is_taken;
    void (*hook)(void);
};
typedef struct fake_list apply_fn(struct node *node, struct fake_list *gradients);

EXPORT apply_fn accumulate_apply __asm__(
    "_ZN5torch8autograd14AccumulateGrad5applyEOSt6vectorIN2at6TensorESaIS4_EE");
EXPORT apply_fn *const accumulate_table[] __asm__("_ZTVN5torch8autograd14AccumulateGradE") = {
    NULL, NULL, accumulate_apply};

struct fake_list accumulate_apply(struct node *node, struct fake_list *gradients)
{
    *c10_mutable_grad(&node->leaf) += node->is_taken;
    node->hook();
    return *gradients;
}

void library_accumulate(struct fake_object *gradient, bool is_taken, void (*action)(void))
{
    struct fake_list list = {&gradient, &gradient + 1, &gradient + 1};
    apply_fn *const *volatile table = accumulate_table;

    if (table[2](&(struct node){.is_taken = is_taken, .hook = action}, &list).end != list.end)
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
