foreach(name host_memory lines map modes text units)
    gmd_unit_test(common_${name} SOURCES test_${name}.c LIBRARIES gmd_common)
endforeach()
