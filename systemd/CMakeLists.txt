# A unit needs an absolute path, which is known only when `cmake --install --prefix` runs.
install(CODE "
    get_filename_component(prefix \"\${CMAKE_INSTALL_PREFIX}\" ABSOLUTE)
    set(unit \"\$ENV{DESTDIR}\${prefix}/lib/systemd/system/gpumemd.service\")
    file(READ \"${CMAKE_CURRENT_SOURCE_DIR}/gpumemd.service.in\" text)
    string(REGEX REPLACE \"[@]prefix[@]\" \"\${prefix}\" text \"\${text}\")
    message(STATUS \"Installing: \${unit}\")
    file(WRITE \"\${unit}\" \"\${text}\")
    list(APPEND CMAKE_INSTALL_MANIFEST_FILES \"\${prefix}/lib/systemd/system/gpumemd.service\")
" COMPONENT systemd)
install(FILES gpumemd.socket DESTINATION lib/systemd/system COMPONENT systemd)
install(FILES gpumemd.sysusers DESTINATION lib/sysusers.d RENAME gpumemd.conf COMPONENT systemd)
install(FILES gpumemd.conf metrics.conf DESTINATION share/gpumemd COMPONENT systemd)
install(FILES ../docs/admin/daemon.md DESTINATION share/doc/gpumemd/admin COMPONENT systemd)
