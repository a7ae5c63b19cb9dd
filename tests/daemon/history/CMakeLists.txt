gmd_unit_test(test_history_migration SOURCES test_migration.c LIBRARIES gmd_daemon)
gmd_unit_test(test_history_real_jobs SOURCES test_real_jobs.c LIBRARIES gmd_daemon)
target_compile_definitions(test_history_real_jobs PRIVATE
    CAPTURES="${PROJECT_SOURCE_DIR}/tests/captures")

# These run before a sanitizer's own functions, so they are built without one.
add_library(faulty_disk MODULE faulty_disk.c)
add_library(faulty_clock MODULE faulty_clock.c)
set_target_properties(faulty_disk faulty_clock PROPERTIES
    COMPILE_OPTIONS "-Wall;-Wextra" LINK_OPTIONS "")
