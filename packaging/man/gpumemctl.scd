
# ENVIRONMENT

*GPUMEM_SOCKET*
	The daemon's socket. Default: _/run/gpumemd/gpumemd.sock_, else the user's own.

*CUDA_INJECTION64_PATH*
	In a job: the path of _libgpumem.so_. It is all that a job needs to be traced.
	*gpumemctl run* and *gpumemctl env* set it.

*GPUMEM_KERNELS*
	In a job: *sampled*, the default, counts launches and estimates their times.
	*on* records every kernel and copy with CUPTI, which slows the job;
	*gpumemctl run* sets that unless the variable is set. *off* does neither.

*GPUMEM_HOOKS*
	In a job: *direct* or *cupti* chooses how the driver's calls are seen. The
	default, *auto*, uses CUPTI only where direct hooks do not work.

*GPUMEM_STACKS*
	In a job: *off* leaves out the call stacks.

*GPUMEM_TORCH*
	In a job: *auto* (the default) follows PyTorch's tensors, *on* gives those under
	1 MiB their lines too, as *run --torch* does, and *off* leaves PyTorch alone.

*GPUMEM_METRICS*
	In a job: the hardware metrics to measure for each kernel, as *--metrics* takes
	them. *GPUMEM_METRICS_KERNEL*, *GPUMEM_METRICS_LAUNCH_SKIP* and
	*GPUMEM_METRICS_LAUNCH_COUNT* choose the launches. See *gpumemctl-metrics*(1).

*GPUMEM_DISABLE*, *GPUMEM_LOG*
	In a job: *on* makes the injector do nothing, or say what is going on.

_share/doc/gpumemd/reference/injector.md_ lists all of a job's variables.

# SEE ALSO

*gpumemd*(8), and the manual in _share/doc/gpumemd_ under the installation's prefix.
