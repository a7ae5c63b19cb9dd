add_library(stacks_probe SHARED probe.c old_glibc.c probe_faults.c)
target_link_libraries(stacks_probe PRIVATE gmd_injector)
target_link_options(stacks_probe PRIVATE LINKER:--exclude-libs,ALL
                    LINKER:--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=dlvsym)

# The tests know these libraries' frames, so they are built alike in every configuration.
function(stacks_sample name)
    add_library(${name} MODULE sample.c)
    target_compile_options(${name} PRIVATE -O1 -g -fno-sanitize=all -fomit-frame-pointer)
    target_link_options(${name} PRIVATE -fno-sanitize=all ${ARGN})
    add_dependencies(stacks_probe ${name})
endfunction()
stacks_sample(stacks_sample LINKER:--build-id=sha1)
stacks_sample(stacks_sample_stripped LINKER:--build-id=sha1 -s)
stacks_sample(stacks_sample_no_id LINKER:--build-id=none)
stacks_sample(stacks_sample_wide LINKER:--build-id=sha1)
target_compile_definitions(stacks_sample_wide PRIVATE FRAME_WORDS=900)

add_library(stacks_support STATIC support.c)
target_compile_definitions(stacks_support PUBLIC TESTBIN="${CMAKE_LIBRARY_OUTPUT_DIRECTORY}")
target_link_libraries(stacks_support PUBLIC gmd_proto PkgConfig::CMOCKA ${CMAKE_DL_LIBS})
add_dependencies(stacks_support stacks_probe)

gmd_unit_test(stacks_native SOURCES test_native.c
              LIBRARIES stacks_support stacks_probe Threads::Threads)
add_test(NAME stacks_native_old_glibc COMMAND stacks_native)
set_tests_properties(stacks_native_old_glibc PROPERTIES ENVIRONMENT PROBE_OLD_GLIBC=1)
gmd_unit_test(stacks_symbolizer SOURCES test_symbolizer.c LIBRARIES stacks_support gmd_daemon)
set_tests_properties(stacks_native stacks_native_old_glibc stacks_symbolizer
                     PROPERTIES TIMEOUT 120)

add_executable(stacks_walk_cases walk_cases.c old_glibc.c)
target_link_libraries(stacks_walk_cases PRIVATE gmd_injector)
target_link_options(stacks_walk_cases PRIVATE LINKER:--wrap=dlvsym)

add_executable(stacks_python_host python_host.c)
target_link_libraries(stacks_python_host PRIVATE ${CMAKE_DL_LIBS})

add_executable(stacks_job job.c)
target_compile_options(stacks_job PRIVATE -g)
target_link_libraries(stacks_job PRIVATE gmd_sim_cuda gmd_cuda_headers Threads::Threads
                      ${CMAKE_DL_LIBS})
set_target_properties(stacks_job PROPERTIES SKIP_BUILD_RPATH ON)

# pytest builds this for each Python. Here it only gives clang-tidy a command to follow.
add_library(stacks_layout_check OBJECT EXCLUDE_FROM_ALL python_layout_check.c)
