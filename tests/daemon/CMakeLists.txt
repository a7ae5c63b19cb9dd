foreach(part config holders nvml_abi procfs quota read_ahead)
    gmd_unit_test(test_daemon_${part} SOURCES test_${part}.c LIBRARIES gmd_daemon gmd_cuda_headers)
endforeach()

add_executable(peer_process peer_process.c)
target_link_libraries(peer_process PRIVATE gmd_sim_cuda gmd_common gmd_cuda_headers)

add_executable(without-pidfd without_pidfd.c)
