"""UPC's operators and flags, under their plain names."""

from pgaslab.upc._collectives import Sync
from pgaslab.upc._files import Mode
from pgaslab.upc._operators import Operator

ADD = Operator.ADD
MULT = Operator.MULT
AND = Operator.AND
OR = Operator.OR
XOR = Operator.XOR
LOGAND = Operator.LOGAND
LOGOR = Operator.LOGOR
MIN = Operator.MIN
MAX = Operator.MAX
FUNC = Operator.FUNC
NONCOMM_FUNC = Operator.NONCOMM_FUNC
GET = Operator.GET
SET = Operator.SET
CSWAP = Operator.CSWAP
SUB = Operator.SUB
INC = Operator.INC
DEC = Operator.DEC

IN_NOSYNC = Sync.IN_NOSYNC
IN_MYSYNC = Sync.IN_MYSYNC
IN_ALLSYNC = Sync.IN_ALLSYNC
OUT_NOSYNC = Sync.OUT_NOSYNC
OUT_MYSYNC = Sync.OUT_MYSYNC
OUT_ALLSYNC = Sync.OUT_ALLSYNC

RDONLY = Mode.RDONLY
WRONLY = Mode.WRONLY
RDWR = Mode.RDWR
INDIVIDUAL_FP = Mode.INDIVIDUAL_FP
COMMON_FP = Mode.COMMON_FP
APPEND = Mode.APPEND
CREATE = Mode.CREATE
EXCL = Mode.EXCL
TRUNC = Mode.TRUNC
STRONG_CA = Mode.STRONG_CA
DELETE_ON_CLOSE = Mode.DELETE_ON_CLOSE
