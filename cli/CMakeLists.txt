# All but main, so that the unit tests can link it. A new file in these folders is picked up.
file(GLOB sources CONFIGURE_DEPENDS *.c */*.c)
list(FILTER sources EXCLUDE REGEX "/main\\.c$")
add_library(gmd_cli STATIC ${sources})
# libstdc++ is for its demangler alone.
target_link_libraries(gmd_cli PUBLIC gmd_model gmd_proto PkgConfig::JSON_C PkgConfig::ZLIB Threads::Threads
                                     stdc++ m rt ${CMAKE_DL_LIBS})
target_link_libraries(gmd_cli PUBLIC gmd_metrics)
target_link_libraries(gmd_cli PRIVATE PkgConfig::NCURSES gmd_cuda_headers)

add_executable(gpumemctl main.c)
target_link_libraries(gpumemctl PRIVATE gmd_cli)
install(TARGETS gpumemctl RUNTIME DESTINATION bin)

file(GLOB page_files CONFIGURE_DEPENDS report/page/*)
add_custom_command(OUTPUT report/page.c
                   COMMAND "${CMAKE_COMMAND}" "-DOUTPUT=${CMAKE_CURRENT_BINARY_DIR}/report/page.c"
                           -P "${CMAKE_CURRENT_SOURCE_DIR}/report/embed.cmake"
                   DEPENDS report/embed.cmake ${page_files} VERBATIM)
target_sources(gmd_cli PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/report/page.c")
