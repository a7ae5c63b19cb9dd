# Whoever links it also supplies injector/dictionary.c.
add_library(gmd_stacks STATIC image.c loader.c module_file.c modules.c native.c peek.c
            python.c python_code.c python_layout.c stacks.c step.c unwinder.c)
target_link_libraries(gmd_stacks PUBLIC gmd_proto Threads::Threads ${CMAKE_DL_LIBS})
