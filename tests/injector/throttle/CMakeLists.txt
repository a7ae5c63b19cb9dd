gmd_unit_test(throttle_shares SOURCES test_shares.c machine.c LIBRARIES gmd_injector)
gmd_unit_test(throttle_pace SOURCES test_pace.c LIBRARIES gmd_injector)
gmd_unit_test(throttle_preemption SOURCES test_preemption_filter.c LIBRARIES gmd_injector)

add_executable(nvml_reader nvml_reader.c)
target_link_libraries(nvml_reader PRIVATE gmd_sim_nvml gmd_cuda_headers ${CMAKE_DL_LIBS})
set_target_properties(nvml_reader PROPERTIES SKIP_BUILD_RPATH ON)
