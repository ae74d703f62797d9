# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
# cython: binding=False, embedsignature=True, embedsignature.format=clinic, auto_pickle=False
"""The compiled core: one module, made of the parts below.

They stand in reading order, and each uses only those before it. The first group is the runtime
proper, which is all that a job on one host needs. It reaches the folders after it only through two
tables of function pointers: a `Transport`, and `Instrument`s.
"""

cimport cython
cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from cpython.ref cimport PyObject, Py_INCREF, Py_XDECREF, Py_XINCREF
from libc.stdint cimport *
from libc.stdlib cimport abort, calloc, free, malloc
from libc.string cimport memchr, memcmp, memcpy, memmove, memset

from functools import partial

import numpy as np

from pgaslab import records
from pgaslab.core import frames, refusals
from pgaslab.errors import Cancelled

cnp.import_array()

# The build makes this from `records.py`: the structs, enums and constants of the shared segment.
include "records.pxi"

# Memory, and the ways to reach it.
include "machine.pxi"
include "mapping.pxi"
include "job.pxi"
include "heap.pxi"
include "copy.pxi"
include "transport.pxi"
include "rma.pxi"
include "indexed.pxi"
include "places.pxi"
include "instruments.pxi"
include "access.pxi"
# Waiting for other PEs.
include "waiting.pxi"
include "exchange.pxi"
include "teams.pxi"
# OpenSHMEM's routines.
include "arguments.pxi"
include "views.pxi"
include "transfers.pxi"
include "strided.pxi"
include "atomics.pxi"
include "flags.pxi"
include "signals.pxi"
include "locks.pxi"
include "barriers.pxi"
include "collectives.pxi"
include "broadcast.pxi"
include "collect.pxi"
include "reductions.pxi"
include "runs.pxi"
include "forks.pxi"

# Other hosts: the two transports.
include "net/progress.pxi"
include "net/mpi_calls.pxi"
include "net/packets.pxi"
include "net/delivery.pxi"
include "net/pulls.pxi"
include "net/leaders.pxi"
include "net/mpi.pxi"
include "net/emulator.pxi"

# What the views and the profile are made from.
include "trace/tables.pxi"
include "trace/stalls.pxi"
include "trace/regions.pxi"
include "trace/sampler.pxi"
include "trace/footprints.pxi"
include "trace/marks.pxi"
include "trace/excerpts.pxi"
include "trace/collectives.pxi"
include "trace/tracer.pxi"

# Quicker ways into the commonest routines.
include "fast/entries.pxi"

# UPC's addressing, ordering and cache.
include "upc/consistency.pxi"
include "upc/cache.pxi"
include "upc/accesses.pxi"
include "upc/arrays.pxi"
include "upc/locating.pxi"
include "upc/marking.pxi"
include "upc/selections.pxi"
include "upc/outboxes.pxi"
include "upc/synchronisation.pxi"

# Events for the race detector, and delay injection.
include "check/events.pxi"
include "check/footprints.pxi"
include "check/accesses.pxi"
include "check/plain.pxi"
include "check/work_arrays.pxi"
include "check/synchronisation.pxi"
include "check/checker.pxi"
include "check/turns.pxi"
include "check/shaker.pxi"

# What `@jit` code calls.
include "jit/context.pxi"
include "jit/counters.pxi"
include "jit/accesses.pxi"
include "jit/polling.pxi"
include "jit/sections.pxi"
include "jit/marking.pxi"
include "jit/chunks.pxi"
include "jit/queues.pxi"
include "jit/forall.pxi"
include "jit/exports.pxi"

# What C programs call.
include "c/calls.pxi"
include "c/kernel_arrays.pxi"
include "c/arguments.pxi"
include "c/accesses.pxi"
include "c/synchronisation.pxi"
include "c/quick.pxi"
include "c/entries.pxi"
include "c/insight.pxi"

# The benchmarks' loops.
include "probe/loops.pxi"
include "probe/steps.pxi"
