add_library(gmd_model STATIC
    activity.c answer.c answer_devices.c answer_kernels.c answer_leaks.c answer_ooms.c
    answer_process.c answer_stacks.c answer_timeline.c breakdown.c capture_reader.c completeness.c
    definitions.c dump.c dump_checkpoints.c error.c fields.c frames.c groups.c growth.c history.c
    kernel_window.c launches.c
    ledger.c libraries.c lifecycle.c meters.c model.c node.c oom.c proc.c readings.c receipt.c registry.c
    jobs/answer.c jobs/measure.c jobs/members.c jobs/merge.c jobs/name.c jobs/placement.c
    mem_events/line.c mem_events/reader.c mem_events/run.c
    past.c past_trim.c
    regions.c restore.c samples.c select.c snapshot.c spans.c symbols.c timeline.c
    timeline_groups.c timeline_marks.c timeline_walk.c waste.c writer.c)
target_sources(gmd_model PRIVATE answer_counters.c counters.c dump_counters.c)
target_sources(gmd_model PRIVATE torch/climb.c torch/torch.c torch/verdict.c)
target_link_libraries(gmd_model PUBLIC gmd_proto)
