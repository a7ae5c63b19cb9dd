file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(gpumemd-symbols ${sources})
target_link_libraries(gpumemd-symbols PRIVATE gmd_proto PkgConfig::LIBDW stdc++)
set_target_properties(gpumemd-symbols PROPERTIES
                      RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/libexec")
if(GMD_SANITIZE)
    target_compile_definitions(gpumemd-symbols PRIVATE GMD_SANITIZED)
endif()
install(TARGETS gpumemd-symbols RUNTIME DESTINATION libexec)
