gmd_unit_test(doctor_verdicts SOURCES test_verdicts.c LIBRARIES gmd_cli)
