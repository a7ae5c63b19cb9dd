# Under NVML's name, so that PyTorch's dlopen of that finds it already loaded.
add_library(torch_runtime MODULE runtime.c)
target_link_libraries(torch_runtime PRIVATE gmd_sim_cuda gmd_cuda_headers Threads::Threads
                      ${CMAKE_DL_LIBS})
target_link_options(torch_runtime PRIVATE LINKER:-soname,libnvidia-ml.so.1)
set_target_properties(torch_runtime PROPERTIES SKIP_BUILD_RPATH ON)

add_library(sleeping_pool MODULE sleeping_pool.c)
target_link_libraries(sleeping_pool PRIVATE gmd_sim_cuda gmd_cuda_headers)
add_executable(libtorch_job libtorch_job.c)
target_link_libraries(libtorch_job PRIVATE gmd_sim_cuda gmd_cuda_headers Threads::Threads
                      ${CMAKE_DL_LIBS})
set_target_properties(sleeping_pool libtorch_job PROPERTIES SKIP_BUILD_RPATH ON)
set_target_properties(libtorch_job PROPERTIES ENABLE_EXPORTS ON)

# See fake/native.h.
foreach(name c10 c10_cuda torch_cpu torch_python)
    add_library(${name} SHARED fake/${name}.c)
endforeach()
add_library(c10_cuda_without_imports SHARED fake/c10_cuda.c)
target_compile_definitions(c10_cuda_without_imports PRIVATE LACKS_IMPORTS)
target_link_libraries(c10_cuda_without_imports PRIVATE gmd_sim_cuda gmd_cuda_headers)
target_link_libraries(c10_cuda PUBLIC c10 PRIVATE gmd_sim_cuda gmd_cuda_headers)
target_link_libraries(torch_cpu PUBLIC c10_cuda)
target_link_libraries(torch_python PRIVATE torch_cpu)
foreach(target c10 c10_cuda c10_cuda_without_imports torch_cpu torch_python)
    target_compile_options(${target} PRIVATE -fno-optimize-sibling-calls)
    set_target_properties(${target} PROPERTIES BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "$ORIGIN"
                          INSTALL_RPATH_USE_LINK_PATH OFF
                          LIBRARY_OUTPUT_DIRECTORY "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/fake-torch")
endforeach()
set_target_properties(c10_cuda_without_imports PROPERTIES OUTPUT_NAME c10_cuda
    LIBRARY_OUTPUT_DIRECTORY "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/fake-torch/without-imports")
