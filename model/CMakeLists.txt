file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_library(gmd_model STATIC ${sources})
target_link_libraries(gmd_model PUBLIC gmd_proto)
