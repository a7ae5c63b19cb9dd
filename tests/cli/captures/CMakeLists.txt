add_library(capture_disk MODULE capture_disk.c)
set_target_properties(capture_disk PROPERTIES COMPILE_OPTIONS "-Wall;-Wextra" LINK_OPTIONS "")
