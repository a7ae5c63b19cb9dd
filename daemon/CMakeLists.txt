pkg_check_modules(SQLITE REQUIRED IMPORTED_TARGET sqlite3>=3.26)

add_subdirectory(symbols/reader)
add_subdirectory(../systemd systemd)

# All but main and the symbol reader, so that tests can link the parts.
file(GLOB sources CONFIGURE_DEPENDS */*.c)
add_library(gmd_daemon STATIC daemon.c ${sources})
target_link_libraries(gmd_daemon PUBLIC gmd_model PkgConfig::LIBUV PkgConfig::MICROHTTPD
                      PkgConfig::SQLITE PkgConfig::ZLIB Threads::Threads ${CMAKE_DL_LIBS})
add_dependencies(gmd_daemon gpumemd-symbols)

add_executable(gpumemd main.c)
target_link_libraries(gpumemd PRIVATE gmd_daemon)
install(TARGETS gpumemd RUNTIME DESTINATION bin)
