# The loader's path chooses the simulated libcuda.so.1 or the real one.
function(gmd_counters_program name source)
    add_executable(${name} "${source}")
    target_link_libraries(${name} PRIVATE gpumem-counters gmd_sim_cuda gmd_cuda_headers
                          Threads::Threads)
    set_target_properties(${name} PROPERTIES BUILD_WITH_INSTALL_RPATH ON
                          INSTALL_RPATH "$ORIGIN/../lib")
endfunction()

gmd_counters_program(example-counters "${PROJECT_SOURCE_DIR}/examples/counters.c")
gmd_counters_program(counters_api_job api_job.c)

gmd_unit_test(test_counter_filter SOURCES test_filter.c LIBRARIES gmd_collector)
gmd_unit_test(test_counter_watch SOURCES test_watch.c LIBRARIES gmd_collector)
target_compile_definitions(test_counter_watch PRIVATE CUPTI_FOLDER="${CUPTI_INCLUDE_DIR}/../lib")
if(EXISTS "${CUPTI_INCLUDE_DIR}/cupti_range_profiler.h")
    gmd_unit_test(test_range_abi SOURCES test_range_abi.c LIBRARIES gmd_cuda_headers)
endif()
