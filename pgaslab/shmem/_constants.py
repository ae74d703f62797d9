"""OpenSHMEM's constants."""

from enum import IntEnum, IntFlag, StrEnum

from pgaslab.records import Compare

MAJOR_VERSION = 1
MINOR_VERSION = 6
VENDOR_STRING = "pgaslab"
CTX_SESSION_BATCH = 1


class THREAD(IntEnum):
    """How far threads may call the library. Every level gives `MULTIPLE` here."""

    SINGLE = 0
    FUNNELED = 1
    SERIALIZED = 2
    MULTIPLE = 3


THREAD_SINGLE, THREAD_FUNNELED, THREAD_SERIALIZED, THREAD_MULTIPLE = THREAD


class CTX(IntFlag):
    """Options of `Ctx.create`."""

    PRIVATE = 1
    SERIALIZED = 2
    NOSTORE = 4


CTX_PRIVATE, CTX_SERIALIZED, CTX_NOSTORE = CTX


class MALLOC(IntFlag):
    """Hints for an allocation. All memory serves both uses equally here."""

    ATOMICS_REMOTE = 1
    SIGNAL_REMOTE = 2


MALLOC_ATOMICS_REMOTE, MALLOC_SIGNAL_REMOTE = MALLOC


class SIGNAL(IntEnum):
    """How `put_signal` updates the signal."""

    SET = 0
    ADD = 1


SIGNAL_SET, SIGNAL_ADD = SIGNAL


class CMP(IntEnum):
    """The comparisons of `wait_until` and `test`."""

    EQ = Compare.EQ
    NE = Compare.NE
    GT = Compare.GT
    LE = Compare.LE
    LT = Compare.LT
    GE = Compare.GE


CMP_EQ, CMP_NE, CMP_GT, CMP_LE, CMP_LT, CMP_GE = CMP


class AMO(StrEnum):
    """The operations of `atomic_op`."""

    SET = "set"
    INC = "inc"
    ADD = "add"
    AND = "and"
    OR = "or"
    XOR = "xor"


AMO_SET, AMO_INC, AMO_ADD, AMO_AND, AMO_OR, AMO_XOR = AMO


class OP(StrEnum):
    """The operators of `reduce`."""

    AND = "and"
    OR = "or"
    XOR = "xor"
    MAX = "max"
    MIN = "min"
    SUM = "sum"
    PROD = "prod"


OP_AND, OP_OR, OP_XOR, OP_MAX, OP_MIN, OP_SUM, OP_PROD = OP
