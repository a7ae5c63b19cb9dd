add_subdirectory(history)
add_subdirectory(symbols)
add_subdirectory(../systemd systemd)

add_library(gmd_discard STATIC core/discard.c)
target_link_libraries(gmd_discard PUBLIC Threads::Threads)

# All but main, so that tests can link the parts.
add_library(gmd_daemon STATIC
    daemon.c core/config.c core/log.c core/quota.c core/systemd.c core/turns.c
    exporter/address.c exporter/exporter.c exporter/gpus.c exporter/health.c exporter/http.c
    exporter/jobs.c exporter/kinds.c exporter/limits.c exporter/page.c exporter/processes.c
    exporter/scrape.c
    history/archive.c history/clerk.c history/earlier.c history/inquiry.c history/listing.c
    history/recall.c
    limits/allowance.c limits/answer.c limits/budget.c limits/draws.c limits/rules.c
    limits/tenants.c limits/view.c
    nvml/holders.c nvml/library.c nvml/mig.c nvml/readings.c nvml/release.c nvml/sampler.c
    process/gpu_names.c process/peer.c process/process.c process/procfs.c process/table.c
    process/cgroup.c process/watch.c
    query/actions.c query/jobs.c query/query.c query/recording.c query/waits.c query/window.c
    server/channel.c server/client.c server/decoder.c server/ingest.c server/listener.c
    server/oom_log.c server/server.c)
target_link_libraries(gmd_daemon PUBLIC gmd_model gmd_symbols PkgConfig::LIBUV Threads::Threads
                      ${CMAKE_DL_LIBS})

target_link_libraries(gmd_daemon PUBLIC gmd_history PkgConfig::MICROHTTPD PkgConfig::ZLIB)

add_executable(gpumemd main.c)
target_link_libraries(gpumemd PRIVATE gmd_daemon)
install(TARGETS gpumemd RUNTIME DESTINATION bin)
