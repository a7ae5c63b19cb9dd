gmd_unit_test(plots_axis SOURCES test_axis.c LIBRARIES gmd_cli)
gmd_unit_test(plots_timeline SOURCES test_timeline.c LIBRARIES gmd_model_stage)
