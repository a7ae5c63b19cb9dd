# Linked into the injector too, so it may need nothing but glibc.
add_library(gmd_common STATIC array.c buffer.c counter_rights.c cupti_search.c error.c file_number.c
            host_memory.c job_log.c json_writer.c limit_settings.c lines.c map.c mappings.c modes.c
            names.c off_switch.c proc_stat.c run_notice.c socket_path.c text.c units.c
            visible_gpus.c)
target_link_libraries(gmd_common PUBLIC ${CMAKE_DL_LIBS})
