foreach(name answer checks difference group_rows fit options packing suppressions table)
    gmd_unit_test(cli_${name} SOURCES test_${name}.c LIBRARIES gmd_cli)
endforeach()
