
# METRICS

With *--metrics-listen*, _/metrics_ gives Prometheus the bytes of each GPU, job and process, limits,
failed allocations and the daemon's health. It has no TLS and no password, and holds only what every
local user may see. The service has no network until _share/gpumemd/metrics.conf_ is copied to
_/etc/systemd/system/gpumemd.service.d/_. _share/doc/gpumemd/admin/prometheus.md_ lists the metrics.

# FILES

_/etc/gpumemd.conf_
	The settings; see *gpumemd.conf*(5).

_/run/gpumemd/gpumemd.sock_
	The service's socket. Any local user may connect.

_/run/gpumemd/gpumemd.sock.off_
	While this file is there, no new job is traced or limited.

_/var/lib/gpumemd_
	The service's state folder. _history.sqlite_ there holds the ended processes and jobs, for
	*gpumemctl history*. A damaged one is renamed to _history.sqlite.damaged-TIME.N_, and stays.
	_limits_ holds what *gpumemctl limit* has changed.

# SIGNALS

SIGHUP makes the daemon read its settings again. New default limits reach running jobs.

# EXIT STATUS

0 after SIGTERM or SIGINT, 1 for a failure and 2 for wrong usage.

# SEE ALSO

*gpumemctl*(1), *gpumemd.conf*(5), and _share/doc/gpumemd/admin/daemon.md_ under the installation's
prefix.
