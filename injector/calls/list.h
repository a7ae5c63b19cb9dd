/*
 * The traced driver calls. Define CALL and include this; it has no guard.
 *
 *     CALL(exported name, CUPTI's callback id, handler, the arguments' kinds...)
 *
 * CUPTI never renumbers an id. A handler is a gmd_handler_NAME in this folder. An argument is a
 * pointer or handle (PTR), a 64-bit or 32-bit number (U64, I32), or a CUipcMemHandle (IPC). A call
 * with no argument has NONE. One that the driver lacks is skipped. tests/injector/hooks holds the
 * rows to the newest CUDA headers.
 */

/* Linear memory. */
CALL(cuMemAlloc_v2, 243, alloc, PTR, U64)
CALL(cuMemAllocPitch_v2, 244, alloc_pitch, PTR, PTR, U64, U64, I32)
CALL(cuMemAllocManaged, 371, alloc_managed, PTR, U64, I32)
CALL(cuMemFree_v2, 245, free, U64)
CALL(cuMemGetInfo_v2, 242, memory_info, PTR, PTR)
CALL(cuDeviceTotalMem_v2, 259, total_memory, PTR, I32)
CALL(cuMemAllocHost_v2, 294, alloc_host, PTR, U64)
CALL(cuMemHostAlloc, 39, alloc_host, PTR, U64, I32)
CALL(cuMemHostRegister, 301, host_register, PTR, U64, I32)
CALL(cuMemHostRegister_v2, 379, host_register, PTR, U64, I32)
CALL(cuMemFreeHost, 38, free_host, PTR)
CALL(cuMemHostUnregister, 302, free_host, PTR)

/* Arrays. */
CALL(cuArrayCreate_v2, 272, array_create, PTR, PTR)
CALL(cuArray3DCreate_v2, 274, array_3d_create, PTR, PTR)
CALL(cuMipmappedArrayCreate, 347, mipmap_create, PTR, PTR, I32)
CALL(cuArrayDestroy, 89, array_destroy, PTR)
CALL(cuMipmappedArrayDestroy, 349, array_destroy, PTR)

/* Pools. */
CALL(cuMemAllocAsync, 598, alloc_async, PTR, U64, PTR)
CALL(cuMemAllocAsync_ptsz, 599, alloc_async, PTR, U64, PTR)
CALL(cuMemAllocFromPoolAsync, 611, alloc_from_pool, PTR, U64, PTR, PTR)
CALL(cuMemAllocFromPoolAsync_ptsz, 612, alloc_from_pool, PTR, U64, PTR, PTR)
CALL(cuMemFreeAsync, 600, free_async, U64, PTR)
CALL(cuMemFreeAsync_ptsz, 601, free_async, U64, PTR)
CALL(cuMemPoolCreate, 607, pool_create, PTR, PTR)
CALL(cuMemPoolDestroy, 608, pool_destroy, PTR)
CALL(cuMemPoolTrimTo, 602, trim, PTR, U64)
CALL(cuDeviceGraphMemTrim, 640, trim, I32)
CALL(cuDeviceSetMemPool, 609, pool_choice, I32, PTR)
CALL(cuMemSetMemPool, 803, pool_choice, PTR, I32, PTR)

/* At these a pool gives back what it holds beyond its release threshold. */
CALL(cuCtxSynchronize, 17, synchronize, NONE)
CALL(cuCtxSynchronize_v2, 800, synchronize, PTR)
CALL(cuStreamSynchronize, 126, synchronize, PTR)
CALL(cuStreamSynchronize_ptsz, 440, synchronize, PTR)
CALL(cuEventSynchronize, 121, synchronize, PTR)

/* Virtual memory. */
CALL(cuMemCreate, 549, vmm_create, PTR, U64, PTR, U64)
CALL(cuMemRetainAllocationHandle, 565, vmm_retain, PTR, PTR)
CALL(cuMemRelease, 550, vmm_release, U64)
CALL(cuMemMap, 551, vmm_map, U64, U64, U64, U64, U64)
CALL(cuMemUnmap, 552, vmm_unmap, U64, U64)
CALL(cuMemMapArrayAsync, 584, vmm_map_array, PTR, I32, PTR)
CALL(cuMemMapArrayAsync_ptsz, 585, vmm_map_array, PTR, I32, PTR)

/* Memory of other processes. */
CALL(cuIpcOpenMemHandle, 329, ipc_open, PTR, IPC, I32)
CALL(cuIpcOpenMemHandle_v2, 567, ipc_open, PTR, IPC, I32)
CALL(cuIpcCloseMemHandle, 330, ipc_close, U64)
CALL(cuMemImportFromShareableHandle, 555, vmm_import, PTR, PTR, I32)
CALL(cuMemPoolImportPointer, 616, pool_import, PTR, PTR, PTR)
CALL(cuImportExternalMemory, 485, external_import, PTR, PTR)
CALL(cuDestroyExternalMemory, 488, external_destroy, PTR)

/* Contexts. */
CALL(cuDevicePrimaryCtxRetain, 386, primary_retain, PTR, I32)
CALL(cuDevicePrimaryCtxRelease, 387, primary_release, I32)
CALL(cuDevicePrimaryCtxRelease_v2, 544, primary_release, I32)
CALL(cuDevicePrimaryCtxReset, 389, primary_reset, I32)
CALL(cuDevicePrimaryCtxReset_v2, 545, primary_reset, I32)
CALL(cuCtxCreate_v2, 235, context_create, PTR, I32, I32)
CALL(cuCtxCreate_v3, 645, context_create, PTR, PTR, I32, I32, I32)
CALL(cuCtxCreate_v4, 757, context_create, PTR, PTR, I32, I32)
CALL(cuGreenCtxCreate, 743, context_create, PTR, PTR, I32, I32)
CALL(cuCtxDestroy, 11, context_destroy, PTR)
CALL(cuCtxDestroy_v2, 322, context_destroy, PTR)
CALL(cuCtxDetach, 13, context_destroy, PTR)
CALL(cuGreenCtxDestroy, 744, context_destroy, PTR)
CALL(cuCtxAttach, 12, context_attach, PTR, I32)
CALL(cuCtxSetLimit, 136, context_limit, I32, U64)

/* Code, which any of these may load or unload. */
CALL(cuModuleLoad, 18, code_load, PTR, PTR)
CALL(cuModuleLoadData, 19, code_load, PTR, PTR)
CALL(cuModuleLoadDataEx, 20, code_load, PTR, PTR, I32, PTR, PTR)
CALL(cuModuleLoadFatBinary, 21, code_load, PTR, PTR)
CALL(cuLibraryLoadData, 678, code_load, PTR, PTR, PTR, PTR, I32, PTR, PTR, I32)
CALL(cuLibraryLoadFromFile, 679, code_load, PTR, PTR, PTR, PTR, I32, PTR, PTR, I32)
CALL(cuModuleUnload, 22, code_unload, PTR)
CALL(cuLibraryUnload, 680, code_unload, PTR)
CALL(cuModuleGetFunction, 23, module_function, PTR, PTR, PTR)
CALL(cuLibraryGetKernel, 681, library_kernel, PTR, PTR, PTR)
CALL(cuLibraryEnumerateKernels, 740, library_kernels, PTR, I32, PTR)
CALL(cuKernelGetFunction, 683, kernel_function, PTR, PTR)
CALL(cuLibraryGetModule, 682, library_module, PTR, PTR)
CALL(cuLibraryGetGlobal, 684, library_variable, PTR, PTR, PTR, PTR)
CALL(cuLibraryGetManaged, 685, library_variable, PTR, PTR, PTR, PTR)
CALL(cuFuncLoad, 742, function_load, PTR)

/* Streams. */
CALL(cuStreamCreate, 124, stream_memory, PTR, I32)
CALL(cuStreamCreateWithPriority, 367, stream_memory, PTR, I32, I32)
CALL(cuGreenCtxStreamCreate, 758, stream_memory, PTR, PTR, I32, I32)
CALL(cuStreamDestroy, 127, stream_destroy, PTR)
CALL(cuStreamDestroy_v2, 326, stream_destroy, PTR)
CALL(cuStreamBeginCapture, 495, capture_begin, PTR)
CALL(cuStreamBeginCapture_ptsz, 496, capture_begin, PTR)
CALL(cuStreamBeginCapture_v2, 539, capture_begin, PTR, I32)
CALL(cuStreamBeginCapture_v2_ptsz, 540, capture_begin, PTR, I32)
CALL(cuStreamBeginCaptureToGraph, 720, capture_begin, PTR, PTR, PTR, PTR, U64, I32)
CALL(cuStreamBeginCaptureToGraph_ptsz, 721, capture_begin, PTR, PTR, PTR, PTR, U64, I32)
CALL(cuStreamBeginRecaptureToGraph, 846, capture_begin, PTR, I32, PTR, PTR, PTR)
CALL(cuStreamBeginRecaptureToGraph_ptsz, 847, capture_begin, PTR, I32, PTR, PTR, PTR)
CALL(cuStreamBeginCaptureToCig, 783, capture_begin, PTR, PTR)
CALL(cuStreamBeginCaptureToCig_ptsz, 814, capture_begin, PTR, PTR)
CALL(cuStreamEndCapture, 497, capture_end, PTR, PTR)
CALL(cuStreamEndCapture_ptsz, 498, capture_end, PTR, PTR)
CALL(cuStreamEndCaptureToCig, 815, capture_end, PTR)
CALL(cuStreamEndCaptureToCig_ptsz, 816, capture_end, PTR)

/* Graphs. */
CALL(cuGraphInstantiate, 513, graph_instantiate, PTR, PTR, PTR, PTR, U64)
CALL(cuGraphInstantiate_v2, 578, graph_instantiate, PTR, PTR, PTR, PTR, U64)
CALL(cuGraphInstantiateWithFlags, 643, graph_instantiate, PTR, PTR, U64)
CALL(cuGraphInstantiateWithParams, 656, graph_instantiate, PTR, PTR, PTR)
CALL(cuGraphInstantiateWithParams_ptsz, 657, graph_instantiate, PTR, PTR, PTR)
CALL(cuGraphUpload, 580, graph_upload, PTR, PTR)
CALL(cuGraphUpload_ptsz, 581, graph_upload, PTR, PTR)
CALL(cuGraphExecDestroy, 516, graph_destroy, PTR)

/* Launches. */
CALL(cuLaunchKernel, 307, launch, PTR, I32, I32, I32, I32, I32, I32, I32, PTR, PTR, PTR)
CALL(cuLaunchKernel_ptsz, 442, launch, PTR, I32, I32, I32, I32, I32, I32, I32, PTR, PTR, PTR)
CALL(cuLaunchCooperativeKernel, 477, launch, PTR, I32, I32, I32, I32, I32, I32, I32, PTR, PTR)
CALL(cuLaunchCooperativeKernel_ptsz, 478, launch, PTR, I32, I32, I32, I32, I32, I32, I32, PTR, PTR)
CALL(cuLaunchKernelEx, 652, launch_extended, PTR, PTR, PTR, PTR)
CALL(cuLaunchKernelEx_ptsz, 653, launch_extended, PTR, PTR, PTR, PTR)
CALL(cuGraphLaunch, 514, launch_graph, PTR, PTR)
CALL(cuGraphLaunch_ptsz, 515, launch_graph, PTR, PTR)
CALL(cuLaunch, 115, launch_deprecated, PTR)
CALL(cuLaunchGrid, 116, launch_deprecated, PTR, I32, I32)
CALL(cuLaunchGridAsync, 117, launch_deprecated, PTR, I32, I32, PTR)
CALL(cuLaunchCooperativeKernelMultiDevice, 480, launch_on_several, PTR, I32, I32)
