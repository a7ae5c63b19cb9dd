# Whoever links it also supplies injector/dictionary.c.
add_library(gmd_stacks STATIC cursor.c epoch.c image.c loader.c module_file.c modules.c native.c
            peek.c python.c python_code.c python_layout.c recent.c stacks.c step.c)
target_link_libraries(gmd_stacks PUBLIC gmd_proto Threads::Threads ${CMAKE_DL_LIBS})

# A walk calls across these files for every frame.
include(CheckIPOSupported)
check_ipo_supported(RESULT has_ipo)
if(has_ipo AND CMAKE_C_COMPILER_ID STREQUAL "GNU" AND NOT GMD_SANITIZE)
    set_target_properties(gmd_stacks PROPERTIES INTERPROCEDURAL_OPTIMIZATION ON)
endif()
