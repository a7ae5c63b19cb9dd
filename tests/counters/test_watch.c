/* The calls that must wait for a replay are found by name, so this asks NVIDIA's own CUPTI. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <dlfcn.h>

#include "common/common.h"
#include "common/cupti_search.h"
#include "counters/collector/sharing_calls.h"
#include "counters/collector/watch.h"
#include "cuda/cupti.h"

#define ID(name) CUPTI_DRIVER_TRACE_CBID_##name

static struct gmd_profiler_api api;
static bool is_enabled[2048];
static CUptiResult answer_for_copies;

static CUptiResult enable_callback(CUpti_CallbackDomain domain, CUpti_CallbackId id)
{
    if (domain != CUPTI_CB_DOMAIN_DRIVER_API)
        return CUPTI_SUCCESS;
    is_enabled[id] = true;
    return id == ID(cuMemcpy) ? answer_for_copies : CUPTI_SUCCESS;
}

static CUptiResult enable(CUptiResult answer)
{
    if (!gmd_cupti.library)
        gmd_cupti.library = gmd_cupti_search(&(struct gmd_cupti_hints){.own_folder = CUPTI_FOLDER});
    if (!gmd_cupti.library)
        skip();
    gmd_cupti.cuptiGetLastError = dlsym(gmd_cupti.library, "cuptiGetLastError");
    api.name_callback = dlsym(gmd_cupti.library, "cuptiGetCallbackName");
    gmd_cupti.enable_callback = enable_callback;
    answer_for_copies = answer;
    return gmd_watch_enable(&api);
}

static void test_each_call_has_its_role(void **state)
{
    static const struct {
        CUpti_CallbackId id;
        enum gmd_call_role role;
    } calls[] = {
        {ID(cuMemcpyHtoDAsync_v2_ptsz), GMD_ROLE_MEMORY},
        {ID(cuMemcpyPeer), GMD_ROLE_MEMORY},
        {ID(cuMemsetD2D32Async), GMD_ROLE_MEMORY},
        {ID(cuStreamWriteValue64_v2), GMD_ROLE_MEMORY},
        {ID(cuMemAllocFromPoolAsync), GMD_ROLE_MEMORY},
        {ID(cuMemFreeHost), GMD_ROLE_MEMORY},
        {ID(cuMemUnmap), GMD_ROLE_MEMORY},
        {ID(cuStreamWaitValue32_v2_ptsz), GMD_ROLE_WAIT_VALUE},
        {ID(cuStreamBatchMemOp_v2), GMD_ROLE_WAIT_VALUE},
        {ID(cuStreamWaitEvent), GMD_ROLE_WAIT_EVENT},
        {ID(cuIpcOpenEventHandle), GMD_ROLE_OPEN_EVENT},
        {ID(cuStreamBeginCapture_v2_ptsz), GMD_ROLE_BEGIN_CAPTURE},
        {ID(cuStreamEndCapture), GMD_ROLE_END_CAPTURE},
        {ID(cuStreamIsCapturing), GMD_ROLE_NONE},
        {ID(cuMemGetInfo_v2), GMD_ROLE_NONE},
        {ID(cuLaunchKernel), GMD_ROLE_NONE},
    };
    (void)state;

    assert_int_equal(enable(CUPTI_SUCCESS), CUPTI_SUCCESS);
    for (size_t i = 0; i < GMD_COUNT(calls); i++) {
        assert_int_equal(gmd_watch_role(calls[i].id), calls[i].role);
        assert_int_equal(is_enabled[calls[i].id], calls[i].role != GMD_ROLE_NONE);
    }
    assert_int_equal(gmd_cupti.cuptiGetLastError(), CUPTI_SUCCESS);
}

static void test_the_calls_that_share_memory_are_watched(void **state)
{
    static const CUpti_CallbackId ids[] = {
        ID(cuCtxEnablePeerAccess),
        ID(cuIpcGetMemHandle),
        ID(cuIpcOpenMemHandle_v2),
        ID(cuMemExportToShareableHandle),
        ID(cuMemImportFromShareableHandle),
        ID(cuMemPoolExportPointer),
        ID(cuMemPoolImportFromShareableHandle),
        ID(cuMemGetHandleForAddressRange),
        ID(cuMulticastBindMem),
        ID(cuMulticastBindAddr),
        ID(cuImportExternalMemory),
        ID(cuMemSetAccess),
        ID(cuMemPoolSetAccess),
        ID(cuGraphAddMemAllocNode),
        ID(cuPointerSetAttribute),
        ID(cuMemHostRegister_v2),
        ID(cuMemcpy),
        ID(cuMemcpyAsync_ptsz),
        ID(cuMemcpy3DPeerAsync),
    };
    (void)state;

    assert_int_equal(enable(CUPTI_SUCCESS), CUPTI_SUCCESS);
    for (size_t i = 0; i < GMD_COUNT(ids); i++) {
        const char *name = NULL;
        assert_int_equal(api.name_callback(CUPTI_CB_DOMAIN_DRIVER_API, ids[i], &name), 0);
        assert_non_null(gmd_sharing_call_find(name));
        assert_true(is_enabled[ids[i]]);
    }
    assert_null(gmd_sharing_call_find("cuMemcpyHtoDAsync_v2"));
    assert_null(gmd_sharing_call_find("cuMulticastGetGranularity"));
}

static void test_graph_memory_is_shared_only_with_another_device(void **state)
{
    CUmemAccessDesc access = {{CU_MEM_LOCATION_TYPE_DEVICE, 1}, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUDA_MEM_ALLOC_NODE_PARAMS node = {.accessDescs = &access, .accessDescCount = 1};
    const cuGraphAddMemAllocNode_params params = {.nodeParams = &node};
    const struct gmd_sharing_call *call = gmd_sharing_call_find("cuGraphAddMemAllocNode");
    (void)state;

    node.poolProps.location = access.location;
    assert_false(call->test(&params));
    access.location = (CUmemLocation){(CUmemLocationType)6, 0x301}; /* A part of device 1. */
    assert_false(call->test(&params));
    access.location.id = 0x300;
    assert_true(call->test(&params));
}

static void test_only_a_call_that_the_driver_lacks_may_go_unwatched(void **state)
{
    (void)state;
    assert_int_equal(enable(CUPTI_ERROR_INVALID_PARAMETER), CUPTI_SUCCESS);
    assert_int_equal(enable(CUPTI_ERROR_UNKNOWN), CUPTI_ERROR_UNKNOWN);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_each_call_has_its_role),
        cmocka_unit_test(test_the_calls_that_share_memory_are_watched),
        cmocka_unit_test(test_graph_memory_is_shared_only_with_another_device),
        cmocka_unit_test(test_only_a_call_that_the_driver_lacks_may_go_unwatched),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
