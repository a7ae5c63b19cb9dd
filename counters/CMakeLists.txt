add_subdirectory(metrics)
add_subdirectory(collector)
add_subdirectory(api)
