add_subdirectory(stacks)

# The part that needs no CUDA, which the unit tests link too.
add_library(gmd_ledger STATIC dictionary.c host.c ledger/allocations.c ledger/contexts.c
            ledger/backlog.c ledger/ledger.c ledger/pools.c ledger/spans.c ledger/vmm.c regions/places.c
            kernels/rows.c kernels/sampling.c
            regions/scopes.c stream/encode.c)
target_link_libraries(gmd_ledger PUBLIC gmd_proto Threads::Threads ${CMAKE_DL_LIBS})

add_library(gmd_pace STATIC throttle/busy.c throttle/meter.c throttle/pace.c throttle/stretch.c)
target_link_libraries(gmd_pace PUBLIC gmd_common)

# What the C API is built from too. Both supply gmd_share_enable and gmd_share_disable.
add_library(gmd_collector OBJECT counters/callbacks.c counters/collectives.c counters/collector.c
            counters/filter.c counters/lane.c counters/missed.c counters/nvidia.c counters/session.c
            counters/sharing.c counters/sharing_calls.c counters/watch.c)
target_link_libraries(gmd_collector PUBLIC gmd_metrics gmd_cuda_headers Threads::Threads)

# The direct hooks, which a test also tries on real drivers with nothing behind them.
add_library(gmd_direct_hooks OBJECT hooks/direct.c hooks/slots.c hooks/thunks.c)
target_link_libraries(gmd_direct_hooks PUBLIC gmd_proto gmd_cuda_headers ${CMAKE_DL_LIBS})

add_library(gpumem SHARED
    driver.c gpus.c inject.c oom.c prober.c sample.c suspension.c
    calls/arrays.c calls/async.c calls/call.c calls/churn.c calls/code.c calls/contexts.c
    calls/dispatch.c calls/launches.c calls/linear.c calls/loads.c calls/overhead.c calls/owner.c
    calls/seen.c calls/streams.c calls/virtual.c hooks/callbacks.c hooks/hooks.c
    kernels/functions.c kernels/graphs.c kernels/recording.c
    kernels/timer.c kernels/totals.c
    counters/counting.c counters/queue.c
    cupti/activity.c cupti/activity_buffers.c cupti/activity_queue.c cupti/activity_v2.c
    cupti/clock.c cupti/launch.c cupti/library.c cupti/open_calls.c cupti/proton.c
    cupti/redirect.c cupti/share.c cupti/start.c cupti/subscription.c cupti/v1_threads.c
    calls/admit.c limits/compute.c limits/grant.c limits/terms.c limits/use.c
    regions/kokkos.c regions/launches.c regions/nvtx.c regions/strings.c
    stream/hello.c stream/link.c stream/mailbox.c stream/sender.c stream/status.c
    throttle/throttle.c
    allocators/torch/bridge.c allocators/torch/figures.c allocators/torch/interpreter.c allocators/torch/python_api.c allocators/torch/tensors.c
    allocators/torch/torch.c "${CMAKE_CURRENT_BINARY_DIR}/torch_watcher.c")
add_custom_command(OUTPUT torch_watcher.c
                   COMMAND "${CMAKE_COMMAND}" "-DOUTPUT=${CMAKE_CURRENT_BINARY_DIR}/torch_watcher.c"
                           -P "${CMAKE_CURRENT_SOURCE_DIR}/allocators/torch/embed.cmake"
                   DEPENDS allocators/torch/embed.cmake allocators/torch/watcher.py VERBATIM)
target_link_libraries(gpumem PRIVATE gmd_collector gmd_direct_hooks gmd_stacks gmd_ledger gmd_pace)
# A thunk's struct of arguments is read as CUDA's struct of the same layout.
target_compile_options(gpumem PRIVATE -fno-strict-aliasing)
target_compile_options(gmd_direct_hooks PRIVATE -fno-strict-aliasing)
# Never unloaded: its threads run, and other libraries' calls lead into it.
target_link_options(gpumem PRIVATE
    "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map,-z,nodelete,-z,now")
set_target_properties(gpumem PROPERTIES SKIP_BUILD_RPATH ON INSTALL_RPATH ""
                      LINK_DEPENDS "${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
install(TARGETS gpumem LIBRARY DESTINATION lib)

# A pool allocation passes through a dozen small files, and is served in under a microsecond.
include(CheckIPOSupported)
check_ipo_supported(RESULT has_ipo)
if(has_ipo AND CMAKE_C_COMPILER_ID STREQUAL "GNU" AND NOT GMD_SANITIZE)
    set_target_properties(gpumem gmd_direct_hooks gmd_ledger PROPERTIES INTERPROCEDURAL_OPTIMIZATION ON)
endif()

# See cupti/proton.h. Each stand-in is linked against only to record CUPTI's soname.
foreach(major 12 13)
    add_library(cupti${major}_stand_in SHARED cupti/shim.c)
    set_target_properties(cupti${major}_stand_in PROPERTIES OUTPUT_NAME cupti SOVERSION ${major}
                          LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}/stand-in-${major}")

    add_library(cupti${major}_shim MODULE cupti/shim.c)
    target_link_options(cupti${major}_shim PRIVATE "LINKER:--no-as-needed")
    target_link_libraries(cupti${major}_shim PRIVATE cupti${major}_stand_in)
    set_target_properties(cupti${major}_shim PROPERTIES OUTPUT_NAME cupti SKIP_BUILD_RPATH ON
        INSTALL_RPATH "" LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib/gpumemd/cupti-${major}")
    add_dependencies(gpumem cupti${major}_shim)
    install(TARGETS cupti${major}_shim LIBRARY DESTINATION lib/gpumemd/cupti-${major})
endforeach()
