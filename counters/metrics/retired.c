#include "counters/metrics/retired.h"

#include <fnmatch.h>

#include "common/common.h"

#define BUSY(what) what ".avg.pct_of_peak_sustained_active"

/* The first pattern that matches counts. Every chip with DRAM of its own has what is offered. */
static const struct {
    const char *pattern;
    const char *nearest;
} retired[] = {
    {"gst_inst_*bit", "inst_executed_global_stores, which counts warps and stores of any width"},
    {"gld_inst_*bit", "inst_executed_global_loads, which counts warps and loads of any width"},
    {"gld_request", "global_load_requests"},
    {"gst_request", "global_store_requests"},
    {"flop_count_sp_special", "smsp__inst_executed_pipe_xu.sum, which counts warps"},
    {"flop_hp_efficiency", BUSY("smsp__sass_thread_inst_executed_op_hfma_pred_on")},
    {"cf_executed", "inst_control, which counts threads"},
    {"cf_issued", "inst_control, which counts threads"},
    {"ldst_executed", "smsp__inst_executed_pipe_lsu.sum"},
    {"ldst_issued", "smsp__inst_executed_pipe_lsu.sum"},
    {"unique_warps_launched", "warps_launched, which may count a preempted warp again"},
    {"tex_cache_transactions", "l1tex__t_sectors.sum"},
    {"tex_cache_throughput", "l1tex__t_bytes.sum.per_second"},
    {"l2_atomic_transactions", "lts__t_sectors_op_atom.sum"},
    {"l2_atomic_throughput", "lts__t_sectors_op_atom.sum.per_second, in sectors of 32 bytes"},
    {"l1_cache_global_hit_rate", "global_hit_rate"},
    {"l1_cache_local_hit_rate", "local_hit_rate"},
    {"l2_l1_read_hit_rate", "l2_tex_read_hit_rate"},
    {"ecc_t*", "dram__sectors.sum"},
    {"local_memory_overhead", "local_load_transactions"},
    {"*_replay_overhead", "inst_replay_overhead"},
    /* nvprof gave these as levels from 0 to 10, on a scale that was never published. */
    {"dram_utilization", "dram_bandwidth_pct"},
    {"l2_utilization", "lts__throughput.avg.pct_of_peak_sustained_elapsed"},
    {"tex_utilization", BUSY("l1tex__throughput")},
    {"shared_utilization", BUSY("l1tex__data_pipe_lsu_wavefronts_mem_shared")},
    {"single_precision_fu_utilization", "flop_sp_efficiency"},
    {"double_precision_fu_utilization", "flop_dp_efficiency"},
    {"half_precision_fu_utilization", BUSY("smsp__sass_thread_inst_executed_op_fp16_pred_on")},
    {"tensor_*_fu_utilization", BUSY("sm__pipe_tensor_cycles_active")},
    {"special_fu_utilization", BUSY("smsp__inst_executed_pipe_xu")},
    {"ldst_fu_utilization", BUSY("smsp__inst_executed_pipe_lsu")},
    {"tex_fu_utilization", BUSY("smsp__inst_executed_pipe_tex")},
    {"sysmem_write_utilization", "sysmem_write_throughput"},
    {"sysmem_*utilization", "sysmem_read_throughput"},
    {"*_fu_utilization", BUSY("sm__throughput")},
};

const char *gmd_retired_nearest(const char *name)
{
    for (size_t i = 0; i < GMD_COUNT(retired); i++)
        if (fnmatch(retired[i].pattern, name, 0) == 0)
            return retired[i].nearest;
    return NULL;
}
