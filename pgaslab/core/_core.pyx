# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
# cython: binding=False, embedsignature=True, embedsignature.format=clinic, auto_pickle=False
"""The compiled core: one module, made of the parts below."""

cimport cython
cimport numpy as cnp
from cpython.buffer cimport PyBuffer_Release, PyObject_GetBuffer
from cpython.exc cimport PyErr_CheckSignals
from cpython.ref cimport PyObject, Py_INCREF, Py_XDECREF, Py_XINCREF
from libc.stdint cimport *
from libc.string cimport memcpy, memmove, memset

from functools import partial

import numpy as np

from pgaslab import records
from pgaslab.core import frames, refusals
from pgaslab.errors import Cancelled

cnp.import_array()

include "records.pxi"
include "machine.pxi"
include "mapping.pxi"
include "job.pxi"
include "places.pxi"
include "stalls.pxi"
include "recording.pxi"
include "blocks.pxi"
include "copying.pxi"
include "access.pxi"
include "remote.pxi"
include "progress.pxi"
include "regions.pxi"
include "waiting.pxi"
include "groups.pxi"
include "mail.pxi"
include "emulation.pxi"
include "arguments.pxi"
include "deeds.pxi"
include "checking.pxi"
include "transfers.pxi"
include "strided.pxi"
include "atomics.pxi"
include "signals.pxi"
include "flags.pxi"
include "locks.pxi"
include "barriers.pxi"
include "stepping.pxi"
include "collectives.pxi"
include "reductions.pxi"
include "hierarchy.pxi"
include "loops.pxi"
include "express.pxi"
include "consistency.pxi"
include "shared.pxi"
include "slices.pxi"
include "split_phase.pxi"
include "taps.pxi"
include "upc_taps.pxi"
include "shaking.pxi"
include "native.pxi"
include "streams.pxi"
include "shares.pxi"
include "exports.pxi"
