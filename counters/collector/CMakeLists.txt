file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(gmd_collector STATIC ${sources})
target_link_libraries(gmd_collector PUBLIC gmd_metrics gmd_cuda)
