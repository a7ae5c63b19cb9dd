#include "counters/metrics/derived.h"

#include <string.h>

#define OP(op) "smsp__sass_thread_inst_executed_op_" op "_pred_on.sum"
/* Blackwell's FADD2, FMUL2 and FFMA2 do two operations each, and have counters of their own. */
#define PAIRS(factor, op) " + " factor "*" OP(op "2") "|"
#define NO_PAIRS(factor, op) ""
#define PEAK_FLOPS(p)                                                                              \
    "2*smsp__sass_thread_inst_executed_op_" p "fma_pred_on.sum.peak_sustained_elapsed"
#define INSTRUCTIONS "smsp__inst_executed.sum"
#define WARP_OP(op) "smsp__inst_executed_op_" op ".sum"
#define CYCLES "sm__cycles_active.sum"
#define DURATION "gpu__time_duration.sum"
#define L1(what, access) "l1tex__t_" what "_pipe_lsu_mem_" access ".sum"
#define L2(what) "lts__t_sectors_" what ".sum"
/* L2's traffic differs between passes, so its hits against its total could come to over 100%. */
#define L2_HIT_RATE(of) "100*" L2(of "lookup_hit"), L2(of "lookup_hit") " + " L2(of "lookup_miss")
#define TEX(what, access) "l1tex__t_" what "_pipe_tex_mem_" access ".sum"
#define HITS(access) "100*" L1("sectors", access "_lookup_hit")
#define ATOMICS(what) L1(what, "global_op_atom") " + " L1(what, "global_op_red")
#define TO_L2(access) "32*l1tex__m_l1tex2xbar_write_sectors_mem_" access ".sum"
#define SHARED(what, op) "l1tex__data_" what "_mem_shared_op_" op ".sum"
#define DRAM(what, op) "dram__" what "_" op ".sum|dram__" what "_op_" op ".sum"
#define SYSMEM(op) L2("aperture_sysmem_op_" op) "|sys" L2("aperture_sysmem_op_" op)
#define STALLED(why) "100*smsp__warps_issue_stalled_" why ".sum"

#define COUNT(name, description, top)                                                              \
    {                                                                                              \
        name, description, "", top, NULL                                                           \
    }
#define BYTES(name, what, top)                                                                     \
    {                                                                                              \
        name, "Bytes " what, "bytes", top, NULL                                                    \
    }
/* A sector has 32 bytes, and the duration is in nanoseconds. */
#define SECTOR_RATE(name, what, sectors)                                                           \
    {                                                                                              \
        name, "Bytes a second " what, "bytes/s", "32e9*" sectors, DURATION                         \
    }
#define STALL(name, why, top)                                                                      \
    {                                                                                              \
        name, "Share of warp cycles spent " why, "%", top, "smsp__warps_active.sum"                \
    }

/* clang-format off */
#define PRECISION(suffix, p, words, pairs)                                                         \
    COUNT("flop_count_" suffix, words " operations; a multiply-add counts twice",                  \
          OP(p "add") " + " OP(p "mul") " + 2*" OP(p "fma")                                        \
          pairs("2", p "add") pairs("2", p "mul") pairs("4", p "fma")),                            \
    COUNT("flop_count_" suffix "_add", words " additions", OP(p "add") pairs("2", p "add")),       \
    COUNT("flop_count_" suffix "_mul", words " multiplications", OP(p "mul") pairs("2", p "mul")), \
    COUNT("flop_count_" suffix "_fma", words " multiply-adds", OP(p "fma") pairs("2", p "fma"))

#define NVLINK(unit, verb, done)                                                                   \
    BYTES("nvlink_total_data_" done, done " over NVLink, with headers", unit "__bytes.sum"),       \
    BYTES("nvlink_user_data_" done, done " over NVLink, without headers",                          \
          unit "__bytes_data_user.sum"),                                                           \
    {"nvlink_" verb "_throughput", "Bytes a second " done " over NVLink", "bytes/s",               \
     "1e9*" unit "__bytes.sum", DURATION}

#define ACCESS(prefix, access, words)                                                              \
    COUNT(prefix "_transactions", "32-byte sectors of " words, L1("sectors", access)),             \
    {prefix "_transactions_per_request", "Sectors for each request of " words, "",                 \
     L1("sectors", access), L1("requests", access)},                                               \
    SECTOR_RATE(prefix "_throughput", "of " words, L1("sectors", access))

#define REQUEST(space, pipe, word, op)                                                             \
    COUNT(space "_" word "_requests", "Requests to L1 for " space " " word "s",                    \
          pipe("requests", space "_op_" op))
#define REQUESTS(space, pipe) REQUEST(space, pipe, "load", "ld"), REQUEST(space, pipe, "store", "st")
#define ATOMIC_REQUESTS(space, pipe)                                                               \
    REQUEST(space, pipe, "atomic", "atom"), REQUEST(space, pipe, "reduction", "red")

#define SHARED_ACCESS(word, op)                                                                    \
    COUNT("shared_" word "_transactions", "Wavefronts of shared memory " word "s",                 \
          SHARED("pipe_lsu_wavefronts", op)),                                                      \
    {"shared_" word "_transactions_per_request", "Wavefronts for each shared memory " word, "",    \
     SHARED("pipe_lsu_wavefronts", op), "smsp__sass_inst_executed_op_shared_" op ".sum"},          \
    COUNT("shared_" op "_transactions", "Wavefronts of shared memory " word "s",                   \
          SHARED("pipe_lsu_wavefronts", op)),                                                      \
    {"shared_" word "_throughput", "Bytes a second of shared memory " word "s, 128 a wavefront",   \
     "bytes/s", "128e9*" SHARED("pipe_lsu_wavefronts", op), DURATION},                             \
    COUNT("shared_" op "_bank_conflict", "Bank conflicts of shared memory " word "s",              \
          SHARED("bank_conflicts_pipe_lsu", op))

#define DIRECTION(op, done)                                                                        \
    BYTES("dram_" op "_bytes", done " DRAM", DRAM("bytes", op)),                                   \
    COUNT("dram_" op "_transactions", "32-byte sectors " done " DRAM", DRAM("sectors", op)),       \
    {"dram_" op "_throughput", "Bytes a second " done " DRAM", "bytes/s",                          \
     "1e9*" DRAM("bytes", op), DURATION},                                                          \
    BYTES("sysmem_" op "_bytes", done " the host's memory", "32*" SYSMEM(op)),                     \
    COUNT("sysmem_" op "_transactions", "32-byte sectors " done " the host's memory",              \
          SYSMEM(op)),                                                                             \
    SECTOR_RATE("sysmem_" op "_throughput", done " the host's memory", SYSMEM(op)),                \
    COUNT("l2_" op "_transactions", "32-byte sectors " done " L2, with atomics",                   \
          L2("op_" op) " + " L2("op_atom") " + " L2("op_red")),                                    \
    SECTOR_RATE("l2_" op "_throughput", done " L2, with atomics",                                  \
                L2("op_" op) " + 32e9*" L2("op_atom") " + 32e9*" L2("op_red")),                    \
    COUNT("l2_tex_" op "_transactions", "32-byte sectors " done " L2 by L1",                       \
          L2("srcunit_tex_op_" op)),                                                               \
    SECTOR_RATE("l2_tex_" op "_throughput", done " L2 by L1", L2("srcunit_tex_op_" op)),           \
    {"l2_tex_" op "_hit_rate", "Hit rate in L2 of L1's " op "s", "%",                              \
     L2_HIT_RATE("srcunit_tex_op_" op "_")}

const struct gmd_derived gmd_derived_metrics[] = {
    PRECISION("sp", "f", "Single-precision", PAIRS),
    PRECISION("dp", "d", "Double-precision", NO_PAIRS),
    PRECISION("hp", "h", "Half-precision (a packed pair as one)", NO_PAIRS),
    {"flop_sp_efficiency", "Single-precision operations against the peak", "%",
     "100*" OP("fadd") " + 100*" OP("fmul") " + 200*" OP("ffma")
     PAIRS("200", "fadd") PAIRS("200", "fmul") PAIRS("400", "ffma"), PEAK_FLOPS("f")},
    {"flop_dp_efficiency", "Double-precision operations against the peak", "%",
     "100*" OP("dadd") " + 100*" OP("dmul") " + 200*" OP("dfma"), PEAK_FLOPS("d")},

    COUNT("inst_executed", "Warp instructions executed", INSTRUCTIONS),
    COUNT("inst_issued", "Warp instructions issued", "smsp__inst_issued.sum"),
    COUNT("issue_slots", "Issue slots used", "smsp__inst_issued.sum"),
    COUNT("thread_inst_executed", "Thread instructions executed", "smsp__thread_inst_executed.sum"),
    COUNT("inst_fp_16", "Half-precision thread instructions", OP("fp16")),
    COUNT("inst_fp_32", "Single-precision thread instructions", OP("fp32")),
    COUNT("inst_fp_64", "Double-precision thread instructions", OP("fp64")),
    COUNT("inst_integer", "Integer thread instructions", OP("integer")),
    COUNT("inst_bit_convert", "Conversion thread instructions", OP("conversion")),
    COUNT("inst_control", "Control-flow thread instructions", OP("control")),
    COUNT("inst_compute_ld_st", "Load and store thread instructions", OP("memory")),
    COUNT("inst_inter_thread_communication", "Shuffle and vote thread instructions",
          OP("inter_thread_communication")),
    COUNT("inst_misc", "Other thread instructions", OP("misc")),
    COUNT("inst_executed_global_loads", "Warp instructions that load global memory",
          WARP_OP("global_ld")),
    COUNT("inst_executed_global_stores", "Warp instructions that store to global memory",
          WARP_OP("global_st")),
    COUNT("inst_executed_local_loads", "Warp instructions that load local memory",
          WARP_OP("local_ld")),
    COUNT("inst_executed_local_stores", "Warp instructions that store to local memory",
          WARP_OP("local_st")),
    COUNT("inst_executed_shared_loads", "Warp instructions that load shared memory",
          WARP_OP("shared_ld")),
    COUNT("inst_executed_shared_stores", "Warp instructions that store to shared memory",
          WARP_OP("shared_st")),
    COUNT("inst_executed_global_atomics", "Warp instructions that are global atomics",
          "smsp__sass_inst_executed_op_global_atom.sum"),
    COUNT("inst_executed_global_reductions", "Warp instructions that are global reductions",
          WARP_OP("global_red")),
    COUNT("inst_executed_shared_atomics", "Warp instructions that are shared memory atomics",
          WARP_OP("shared_atom")),
    COUNT("inst_executed_surface_loads", "Warp instructions that load a surface",
          WARP_OP("surface_ld")),
    COUNT("inst_executed_surface_stores", "Warp instructions that store to a surface",
          WARP_OP("surface_st")),
    COUNT("inst_executed_surface_atomics", "Warp instructions that are surface atomics",
          WARP_OP("surface_atom")),
    COUNT("inst_executed_surface_reductions", "Warp instructions that are surface reductions",
          WARP_OP("surface_red")),
    COUNT("inst_executed_tex_ops", "Warp instructions that use a texture", WARP_OP("texture")),
    COUNT("not_predicated_off_thread_inst_executed", "Thread instructions with a true predicate",
          "smsp__thread_inst_executed_pred_on.sum"),

    COUNT("active_warps", "Warps in flight, summed over cycles and SMs", "sm__warps_active.sum"),
    COUNT("active_cycles", "Cycles with a warp in flight, summed over SMs", CYCLES),
    COUNT("elapsed_cycles_sm", "Cycles, summed over SMs", "sm__cycles_elapsed.sum"),
    COUNT("warps_launched", "Warps launched", "smsp__warps_launched.sum"),
    COUNT("threads_launched", "Threads launched", "smsp__threads_launched.sum"),
    COUNT("sm_cta_launched", "Blocks launched", "sm__ctas_launched.sum"),
    {"achieved_occupancy", "Warps in flight against an SM's most, from 0 to 1", "",
     "sm__warps_active.sum", "sm__warps_active.sum.peak_sustained_active"},
    {"sm_efficiency", "Share of time that an SM has a warp in flight", "%", "100*" CYCLES,
     "sm__cycles_elapsed.sum"},
    /* nvprof's are per SM. The smsp__ rates are per scheduler, of which an SM has four. */
    {"ipc", "Warp instructions executed in an SM's active cycle", "", INSTRUCTIONS, CYCLES},
    {"issued_ipc", "Warp instructions issued in an SM's active cycle", "", "smsp__inst_issued.sum",
     CYCLES},
    {"eligible_warps_per_cycle", "Warps ready to issue in an SM's active cycle", "",
     "smsp__warps_eligible.sum", CYCLES},
    {"issue_slot_utilization", "Share of issue slots used", "%",
     "smsp__issue_active.avg.pct_of_peak_sustained_active", NULL},
    {"inst_per_warp", "Instructions executed by each warp", "", INSTRUCTIONS,
     "smsp__warps_launched.sum"},
    {"inst_replay_overhead", "Replays for each instruction executed", "",
     "smsp__inst_issued.sum + -1*" INSTRUCTIONS, INSTRUCTIONS},
    COUNT("branch", "Branches executed by warps, once for each target", "smsp__sass_branch_targets.sum"),
    COUNT("divergent_branch", "Branches at which a warp's threads parted",
          "smsp__sass_branch_targets_threads_divergent.sum"),
    {"branch_efficiency", "Share of branches at which a warp's threads stayed together", "%",
     "smsp__sass_average_branch_targets_threads_uniform.pct", NULL},
    {"warp_execution_efficiency", "Active threads of a warp against 32", "%",
     "100*smsp__thread_inst_executed.sum", "32*" INSTRUCTIONS},
    {"warp_nonpred_execution_efficiency", "Active threads with a true predicate against 32", "%",
     "100*smsp__thread_inst_executed_pred_on.sum", "32*" INSTRUCTIONS},

    ACCESS("gld", "global_op_ld", "global loads"),
    ACCESS("gst", "global_op_st", "global stores"),
    ACCESS("local_load", "local_op_ld", "local loads"),
    ACCESS("local_store", "local_op_st", "local stores"),
    {"gld_efficiency", "Bytes that global loads asked for against those moved", "%",
     "smsp__sass_average_data_bytes_per_sector_mem_global_op_ld.pct", NULL},
    {"gst_efficiency", "Bytes that global stores asked for against those moved", "%",
     "smsp__sass_average_data_bytes_per_sector_mem_global_op_st.pct", NULL},
    {"gld_requested_throughput", "Bytes a second that global loads asked for", "bytes/s",
     "1e9*smsp__sass_data_bytes_mem_global_op_ld.sum", DURATION},
    {"gst_requested_throughput", "Bytes a second that global stores asked for", "bytes/s",
     "1e9*smsp__sass_data_bytes_mem_global_op_st.sum", DURATION},
    REQUESTS("global", L1),
    ATOMIC_REQUESTS("global", L1),
    REQUESTS("local", L1),
    REQUESTS("surface", TEX),
    ATOMIC_REQUESTS("surface", TEX),
    COUNT("texture_load_requests", "Requests to L1 for texture loads", TEX("requests", "texture")),
    {"global_hit_rate", "Hit rate in L1 of global memory", "%",
     HITS("global_op_ld") " + " HITS("global_op_st") " + "
     HITS("global_op_atom") " + " HITS("global_op_red"),
     L1("sectors", "global_op_ld") " + " L1("sectors", "global_op_st") " + " ATOMICS("sectors")},
    {"local_hit_rate", "Hit rate in L1 of local memory", "%",
     HITS("local_op_ld") " + " HITS("local_op_st"),
     L1("sectors", "local_op_ld") " + " L1("sectors", "local_op_st")},
    SHARED_ACCESS("load", "ld"),
    SHARED_ACCESS("store", "st"),
    {"shared_efficiency", "Bytes of shared memory asked for against those moved", "%",
     "smsp__sass_average_data_bytes_per_wavefront_mem_shared.pct", NULL},
    {"tex_cache_hit_rate", "Hit rate in L1", "%", "l1tex__t_sector_hit_rate.pct", NULL},
    {"l2_tex_hit_rate", "Hit rate in L2 of L1's requests", "%", L2_HIT_RATE("srcunit_tex_")},
    COUNT("atomic_transactions", "L1 accesses of global atomics and reductions",
          ATOMICS("set_accesses")),
    {"atomic_transactions_per_request", "L1 accesses for each global atomic or reduction", "",
     ATOMICS("set_accesses"), ATOMICS("requests")},
    BYTES("l2_global_load_bytes", "read from L2 for global loads that missed L1",
          "32*" L1("sectors", "global_op_ld_lookup_miss")),
    BYTES("l2_local_load_bytes", "read from L2 for local loads that missed L1",
          "32*" L1("sectors", "local_op_ld_lookup_miss")),
    BYTES("l2_surface_load_bytes", "read from L2 for surface loads that missed L1",
          "32*" TEX("sectors", "surface_op_ld_lookup_miss")),
    BYTES("l2_local_global_store_bytes", "written to L2 by local and global stores",
          TO_L2("lg_op_st")),
    BYTES("l2_surface_store_bytes", "written to L2 by surface stores", TO_L2("surface_op_st")),
    BYTES("l2_global_atomic_store_bytes", "written to L2 by global atomics",
          TO_L2("global_op_atom")),
    BYTES("l2_surface_atomic_store_bytes", "written to L2 by surface atomics",
          TO_L2("surface_op_atom")),
    BYTES("l2_global_reduction_bytes", "written to L2 by global reductions",
          TO_L2("global_op_red")),
    BYTES("l2_surface_reduction_bytes", "written to L2 by surface reductions",
          TO_L2("surface_op_red")),
    DIRECTION("read", "read from"),
    DIRECTION("write", "written to"),
    BYTES("pcie_total_data_received", "received over PCIe", "pcie__read_bytes.sum"),
    BYTES("pcie_total_data_transmitted", "transmitted over PCIe", "pcie__write_bytes.sum"),
    NVLINK("nvlrx", "receive", "received"),
    NVLINK("nvltx", "transmit", "transmitted"),

    STALL("stall_memory_dependency", "waiting for memory", STALLED("long_scoreboard")),
    STALL("stall_exec_dependency", "waiting for an earlier instruction",
          STALLED("short_scoreboard") " + " STALLED("wait")),
    STALL("stall_sync", "at a barrier", STALLED("barrier") " + " STALLED("membar")),
    STALL("stall_inst_fetch", "waiting for an instruction fetch", STALLED("no_instruction")),
    STALL("stall_pipe_busy", "waiting for a busy pipe",
          STALLED("math_pipe_throttle") " + " STALLED("mio_throttle")),
    STALL("stall_memory_throttle", "behind too many memory requests",
          STALLED("lg_throttle") " + " STALLED("drain")),
    STALL("stall_constant_memory_dependency", "waiting for a constant", STALLED("imc_miss")),
    STALL("stall_texture", "waiting for the texture unit", STALLED("tex_throttle")),
    STALL("stall_not_selected", "ready, while another warp issued", STALLED("not_selected")),
    STALL("stall_sleeping", "asleep", STALLED("sleeping")),
    STALL("stall_other", "stalled for other reasons",
          STALLED("dispatch_stall") " + " STALLED("misc")),

    /* Not nvprof's. */
    {"dram_bandwidth", "Bytes a second read from and written to DRAM", "bytes/s",
     "1e9*" DRAM("bytes", "read") " + 1e9*" DRAM("bytes", "write"), DURATION},
    {"dram_bandwidth_pct", "DRAM bandwidth against the peak", "%",
     "100*" DRAM("bytes", "read") " + 100*" DRAM("bytes", "write"),
     "dram__bytes.sum.peak_sustained_elapsed"},
    {"l2_hit_rate", "Hit rate in L2", "%", L2_HIT_RATE("")},
    {0},
};
/* clang-format on */

const struct gmd_preset gmd_presets[] = {
    {"memory", "DRAM bytes, bandwidth against the peak, and L2 hit rate",
     "dram_read_bytes,dram_write_bytes,dram_bandwidth,dram_bandwidth_pct,l2_hit_rate"},
    {0},
};

const struct gmd_derived *gmd_derived_find(const char *name)
{
    for (const struct gmd_derived *row = gmd_derived_metrics; row->name; row++)
        if (strcmp(row->name, name) == 0)
            return row;
    return NULL;
}

const struct gmd_preset *gmd_preset_find(const char *name)
{
    for (const struct gmd_preset *row = gmd_presets; row->name; row++)
        if (strcmp(row->name, name) == 0)
            return row;
    return NULL;
}
