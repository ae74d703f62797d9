# How each site was used during the run. No race is found by this, but the cure for one depends on
# the loop around it.

cdef enum:
    OPERANDS = 16
    OPERAND_LINES = 4

cdef struct Operand:
    uint32_t line, allocation
    int peer

cdef struct Operands:
    # A PE's reads since its last write or barrier. Only the latest are kept.
    Operand ring[OPERANDS]
    size_t count
    uint32_t phase


@cython.final
cdef class History:
    #: A PE's sites are numbered in the order in which it first came to them.
    cdef readonly uint32_t number, first_phase, last_phase
    #: It came back to the bytes of its first access.
    cdef readonly bint repeats
    cdef bint communicates
    cdef uint64_t low, high
    cdef int peer
    # Of a write: the lines that read just before its first access, and a bit for each of them.
    cdef uint32_t lines[OPERAND_LINES]
    cdef int line_count, alternating, in_place

    def follows(self, uint32_t line):
        """Whether `line` had just read when this write was first made."""
        return bool(self.bit_of(line))

    def alternates_with(self, uint32_t line):
        """Whether a loop reads at `line` and then makes this write."""
        return bool(self.alternating & self.bit_of(line))

    def overwrites(self, uint32_t line):
        """Whether it writes an allocation that `line` has just read on another PE."""
        return bool(self.in_place & self.bit_of(line))

    cdef inline int bit_of(self, uint32_t line) noexcept:
        cdef int k
        for k in range(self.line_count):
            if self.lines[k] == line:
                return 1 << k
        return 0

    cdef inline void extend(self, CheckEvent* event, int pe, Operands* operands) noexcept:
        cdef bint is_first = self.high == 0
        cdef uint64_t end = event.address + (event.count - 1) * event.stride + event.nbytes
        if is_first:
            self.low, self.high, self.peer = event.address, end, event.pe
            self.first_phase = event.phase
        elif event.address < self.high and end > self.low:
            # One address of a shared array is another element on each thread.
            self.repeats |= event.pe == self.peer or not event.flags & CHECK_FLAG_UPC
        self.last_phase = event.phase
        self.communicates |= event.op != OP_NONE or event.pe != pe
        if operands.phase != event.phase:
            operands.phase, operands.count = event.phase, 0
        if event.flags & CHECK_FLAG_WRITES:
            self.take_operands(event, operands, is_first)
        else:
            operands.ring[operands.count % OPERANDS] = Operand(event.line, event.allocation,
                                                               event.pe)
            operands.count += 1

    cdef inline void take_operands(self, CheckEvent* event, Operands* operands,
                                   bint is_first) noexcept:
        cdef Operand* read
        cdef size_t age
        for age in range(min(operands.count, <size_t>OPERANDS)):
            read = &operands.ring[(operands.count - 1 - age) % OPERANDS]
            if not is_first:
                self.alternating |= self.bit_of(read.line)
            elif self.line_count < OPERAND_LINES and not self.bit_of(read.line):
                self.lines[self.line_count] = read.line
                self.line_count += 1
            if read.allocation == event.allocation and read.peer != event.pe:
                self.in_place |= self.bit_of(read.line)
        operands.count = 0
