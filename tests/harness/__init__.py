"""Starts private daemons and jobs for end-to-end tests. See docs/contributor/testing.md."""

from .build import Build
from .figures import expect, explained, figures, functions, kernel_counts
from .job import CudaError, Job
from .node import Daemon, Node
from .polling import eventually, wait_until

KIB = 1024
MIB = 1024 * KIB
GIB = 1024 * MIB

__all__ = [
    "GIB",
    "KIB",
    "MIB",
    "Build",
    "CudaError",
    "Daemon",
    "Job",
    "Node",
    "eventually",
    "expect",
    "explained",
    "figures",
    "functions",
    "kernel_counts",
    "wait_until",
]
