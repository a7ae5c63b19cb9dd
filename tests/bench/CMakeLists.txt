add_executable(bench-driver driver.c workloads.c)
target_link_libraries(bench-driver PRIVATE gmd_sim_cuda gmd_cuda_headers Threads::Threads)
# With no RPATH, the loader's path chooses between the simulated libcuda.so.1 and the real one.
set_target_properties(bench-driver PROPERTIES SKIP_BUILD_RPATH ON)

add_library(bench-floor MODULE floor.c)
target_link_libraries(bench-floor PRIVATE gmd_cuda_headers ${CMAKE_DL_LIBS})

add_library(bench-shares MODULE share_kernels.c)
target_link_libraries(bench-shares PRIVATE gmd_sim_cuda gmd_cuda_headers)
set_target_properties(bench-shares PROPERTIES SKIP_BUILD_RPATH ON)

add_executable(bench-commands-job commands_job.c)
target_link_libraries(bench-commands-job PRIVATE gmd_sim_cuda gmd_cuda_headers gmd_common)
set_target_properties(bench-commands-job PROPERTIES SKIP_BUILD_RPATH ON)
