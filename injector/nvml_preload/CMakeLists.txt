# libgpumem-nvml.so, which LD_PRELOAD puts in a job's programs. It needs only glibc.
add_library(gpumem-nvml SHARED interpose.c memory.c real.c view.c)
target_link_libraries(gpumem-nvml PRIVATE gmd_injector_base)
target_link_options(gpumem-nvml PRIVATE "LINKER:--exclude-libs,ALL")
set_target_properties(gpumem-nvml PROPERTIES SKIP_BUILD_RPATH ON INSTALL_RPATH "")
# Its dlsym must end in a tail call in every kind of build.
set_source_files_properties(interpose.c real.c PROPERTIES
                            COMPILE_OPTIONS "-O2;-foptimize-sibling-calls;-fno-sanitize=all")
install(TARGETS gpumem-nvml LIBRARY DESTINATION lib)
