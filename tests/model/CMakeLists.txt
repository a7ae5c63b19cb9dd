add_library(gmd_model_stage STATIC stage.c stage_answers.c stage_tensors.c)
target_link_libraries(gmd_model_stage PUBLIC gmd_model PkgConfig::CMOCKA PkgConfig::JSON_C)

foreach(topic breakdown captures change_log growth footprint kernels launches limits ooms pressure
              processes stacks suspension tensor_growth tensors waste)
    gmd_unit_test(model_${topic} SOURCES test_${topic}.c LIBRARIES gmd_model_stage)
endforeach()

gmd_unit_test(model_fast_reading SOURCES test_fast_reading.c LIBRARIES gmd_model_stage)
set_tests_properties(model_fast_reading PROPERTIES
                     WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}/tests/captures")

add_executable(model-bench bench.c)
target_link_libraries(model-bench PRIVATE gmd_model_stage)
