# Linked into the injector too, so it may need nothing but glibc.
add_library(gmd_metrics STATIC catalogue.c derived.c native.c nearest.c plan.c retired.c)
target_link_libraries(gmd_metrics PUBLIC gmd_common ${CMAKE_DL_LIBS})
