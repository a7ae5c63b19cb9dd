gmd_unit_test(metrics_model SOURCES test_model.c LIBRARIES gmd_model_stage)

# CUPTI loads its metrics with RTLD_DEEPBIND, which sanitizers refuse.
if(NOT GMD_SANITIZE)
    gmd_unit_test(metrics_plan SOURCES test_plan.c LIBRARIES gmd_metrics)
    target_compile_definitions(metrics_plan PRIVATE CUPTI_FOLDER="${CUPTI_INCLUDE_DIR}/../lib")
endif()
