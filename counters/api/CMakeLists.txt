# libgpumem-counters.so, the C API. Like the injector, it needs only glibc.
add_library(gpumem-counters SHARED counters.c subscription.c totals.c)
target_link_libraries(gpumem-counters PRIVATE gmd_collector)
target_include_directories(gpumem-counters PUBLIC
    "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>" "$<INSTALL_INTERFACE:include>")
# Never unloaded: it has an exit handler, and CUPTI may be inside one of its callbacks.
target_link_options(gpumem-counters PRIVATE "LINKER:--exclude-libs,ALL,-z,nodelete,-z,now")
set_target_properties(gpumem-counters PROPERTIES EXPORT_NAME counters SOVERSION 0
                      SKIP_BUILD_RPATH ON INSTALL_RPATH "")

include(CMakePackageConfigHelpers)
write_basic_package_version_file(gpumem-counters-config-version.cmake
                                 COMPATIBILITY SameMajorVersion)
configure_file(gpumem-counters.pc.in gpumem-counters.pc @ONLY)

install(TARGETS gpumem-counters EXPORT gpumem-counters-config LIBRARY DESTINATION lib)
install(DIRECTORY include/ DESTINATION include)
install(EXPORT gpumem-counters-config NAMESPACE gpumem:: DESTINATION lib/cmake/gpumem-counters)
install(FILES "${CMAKE_CURRENT_BINARY_DIR}/gpumem-counters-config-version.cmake"
        DESTINATION lib/cmake/gpumem-counters)
install(FILES "${CMAKE_CURRENT_BINARY_DIR}/gpumem-counters.pc" DESTINATION lib/pkgconfig)
install(FILES ../../examples/counters.c DESTINATION share/doc/gpumemd/examples)
