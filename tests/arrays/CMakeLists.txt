# Under the names by which the injector knows the real ones.
add_library(xla_cuda_plugin MODULE fake_plugin.c)
set_target_properties(xla_cuda_plugin PROPERTIES PREFIX "")
add_library(cupy_memory MODULE fake_memory.c)
set_target_properties(cupy_memory PROPERTIES PREFIX "" OUTPUT_NAME memory
                      LIBRARY_OUTPUT_DIRECTORY "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/site-packages/cupy/cuda")
foreach(target xla_cuda_plugin cupy_memory)
    target_link_libraries(${target} PRIVATE gmd_sim_cuda gmd_cuda_headers)
    target_compile_options(${target} PRIVATE -fno-optimize-sibling-calls)
    set_target_properties(${target} PROPERTIES SKIP_BUILD_RPATH ON)
endforeach()
