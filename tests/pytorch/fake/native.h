/*
 * The native half of the fake PyTorch: four libraries with the real ones' names, imports and
 * exports, through which its calls pass as the real one's do.
 */
#ifndef GMD_TESTS_PYTORCH_FAKE_NATIVE_H
#define GMD_TESTS_PYTORCH_FAKE_NATIVE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define EXPORT __attribute__((visibility("default")))

struct fake_device {
    int8_t type, index;
};

/* Both a TensorImpl and a StorageImpl. */
struct fake_object {
    uint64_t header[2];
    void *member;
};

struct fake_list {
    struct fake_object **begin, **end, **capacity;
};

/* libc10.so. The count is of the calls that reached the first two. */
EXPORT void c10_report_usage(void *, int64_t, size_t, size_t, struct fake_device) __asm__(
    "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE");
EXPORT void c10_report_failure(int64_t, size_t, size_t, struct fake_device) __asm__(
    "_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE");
EXPORT void c10_set_requires_grad(struct fake_object *,
                                  bool) __asm__("_ZN3c1010TensorImpl17set_requires_gradEb");
EXPORT uint64_t *
c10_mutable_grad(struct fake_object *) __asm__("_ZN3c1010TensorImpl12mutable_gradEv");
EXPORT uint64_t c10_n_reports(void);

/* libc10_cuda.so. With a NULL pool it asks the driver. Returns the segment's address, or 0. */
typedef void *fake_pool_fn(size_t bytes, int device, void *stream);
EXPORT uint64_t allocator_take_segment(uint64_t bytes, fake_pool_fn *pool);
/* Passes through the table of virtual functions, as a request does before its event. */
EXPORT void allocator_ask(size_t bytes);
/* With address 0, of a failure. */
EXPORT void allocator_report(void *address, int64_t bytes, size_t allocated, size_t reserved,
                             int device);

/* libtorch_cpu.so. The last three run the action inside the function that they are named for. */
EXPORT uint64_t library_take_segment(uint64_t bytes, fake_pool_fn *pool);
EXPORT void library_accumulate(struct fake_object *gradient, bool is_taken, void (*action)(void));
EXPORT void library_evaluate(void (*action)(void)) __asm__(
    "_ZN5torch8autograd6Engine17evaluate_functionERSt10shared_ptrINS0_9GraphTaskEEPNS0_4NodeERNS0_"
    "11InputBufferERKS2_INS0_10ReadyQueueEE");
EXPORT void
library_get_blas_handle(void (*action)(void)) __asm__("_ZN2at4cuda24getCurrentCUDABlasHandleEv");

/* libtorch_python.so */
EXPORT uint64_t binding_take_segment(uint64_t bytes, fake_pool_fn *pool);
EXPORT void binding_set_requires_grad(struct fake_object *tensor);
EXPORT void binding_evaluate(void (*action)(void));
EXPORT void binding_get_blas_handle(void (*action)(void));

#endif
