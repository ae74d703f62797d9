"""OpenSHMEM 1.6's routines for C, as one table. `generate.py` makes the header and the library.

A row is a routine's prototype, and the call that carries it out: one of the core's `Entries`
(`entries.h`), without its first two arguments. In both, TYPE stands for each of the row's types.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

Types = tuple[str, ...]

# The standard's names for types. Those of a `FUNDAMENTAL` type can select a generic routine.
FUNDAMENTAL = {
    "float": "float", "double": "double", "longdouble": "long double",
    "char": "char", "schar": "signed char", "short": "short", "int": "int", "long": "long",
    "longlong": "long long", "uchar": "unsigned char", "ushort": "unsigned short",
    "uint": "unsigned int", "ulong": "unsigned long", "ulonglong": "unsigned long long",
    "complexf": "float _Complex", "complexd": "double _Complex",
}  # fmt: skip
EXACT = tuple(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))
C_TYPES = FUNDAMENTAL | {name: f"{name}_t" for name in (*EXACT, "size", "ptrdiff")}

REAL, COMPLEX = ("float", "double", "longdouble"), ("complexf", "complexd")
RMA = tuple(name for name in C_TYPES if name not in COMPLEX)
INTEGER = tuple(name for name in RMA if name not in REAL)
OLD_AMO = ("int", "long", "longlong")
BITWISE_AMO = ("uint", "ulong", "ulonglong", "int32", "int64", "uint32", "uint64")
AMO = (*OLD_AMO, *BITWISE_AMO, "size", "ptrdiff")
FLOAT_AMO = ("float", "double")
SHORT = ("short", "ushort")
OLD_INTEGER = ("short", *OLD_AMO)
# Untyped routines count bytes, or units of so many bits.
MEM, BITS, WORDS = ("mem",), ("8", "16", "32", "64", "128"), ("32", "64")


@dataclass(frozen=True)
class Row:
    """A family of routines.

    With `types`, the name `shmem_put` stands for `shmem_int_put` and its kin, and for the generic
    routine. With `sizes`, a `#` in it marks where the size goes. With `ctx`, each has a
    `shmem_ctx_` twin. `op` is a `records.Op`, and `detail` tells the entry more.
    """

    prototype: str
    call: str
    op: str = "NONE"
    detail: str = "0"
    types: Types = ()
    sizes: Types = ()
    ctx: bool = False
    generic: bool = True


def _setup() -> Iterator[Row]:
    for prototype in (
        "void shmem_init(void)",
        "int shmem_init_thread(int requested, int *provided)",
        "void start_pes(int npes)",
        "void shmem_finalize(void)",
        "void shmem_query_initialized(int *initialized)",
        "void shmem_query_thread(int *provided)",
        "void shmem_info_get_version(int *major, int *minor)",
        "void shmem_info_get_name(char *name)",
        "void shmem_global_exit(int status)",
        "void shmem_pcontrol(int level, ...)",
    ):
        yield Row(prototype, "in_python", detail="AT_ANY_TIME")
    for name in ("shmem_my_pe", "_my_pe"):
        yield Row(f"int {name}(void)", "query(WORLD, 0, 0, &result)", detail="ASK_MY_PE")
    for name in ("shmem_n_pes", "_num_pes"):
        yield Row(f"int {name}(void)", "query(WORLD, 0, 0, &result)", detail="ASK_N_PES")
    for prototype, arguments, question in (
        ("int shmem_pe_accessible(int pe)", "WORLD, pe, 0", "PE_ACCESSIBLE"),
        ("int shmem_addr_accessible(const void *addr, int pe)", "WORLD, pe, addr", "ACCESSIBLE"),
        ("void *shmem_ptr(const void *dest, int pe)", "WORLD, pe, dest", "PTR"),
        ("void *shmem_team_ptr(shmem_team_t team, const void *dest, int pe)",
         "team, pe, dest", "PTR"),
        ("int shmem_team_my_pe(shmem_team_t team)", "team, 0, 0", "MY_PE"),
        ("int shmem_team_n_pes(shmem_team_t team)", "team, 0, 0", "N_PES"),
        ("int shmem_team_translate_pe(shmem_team_t src_team, int src_pe, shmem_team_t dest_team)",
         "src_team, src_pe, dest_team", "TRANSLATE"),
    ):  # fmt: skip
        yield Row(prototype, f"query({arguments}, &result)", detail=f"ASK_{question}")


def _memory_and_teams() -> Iterator[Row]:
    config = "const shmem_team_config_t *"
    for prototype in (
        "void *shmem_malloc(size_t size)",
        "void *shmem_malloc_with_hints(size_t size, long hints)",
        "void *shmem_calloc(size_t count, size_t size)",
        "void *shmem_align(size_t alignment, size_t size)",
        "void *shmem_realloc(void *ptr, size_t size)",
        "void shmem_free(void *ptr)",
        "void *shmalloc(size_t size)",
        "void *shmemalign(size_t alignment, size_t size)",
        "void *shrealloc(void *ptr, size_t size)",
        "void shfree(void *ptr)",
        "int shmem_team_split_strided(shmem_team_t parent_team, int start, int stride, int size, "
        f"{config}config, long config_mask, shmem_team_t *new_team)",
        "int shmem_team_split_2d(shmem_team_t parent_team, int xrange, "
        f"{config}xaxis_config, long xaxis_mask, shmem_team_t *xaxis_team, "
        f"{config}yaxis_config, long yaxis_mask, shmem_team_t *yaxis_team)",
        "int shmem_team_get_config(shmem_team_t team, long config_mask, "
        "shmem_team_config_t *config)",
        "void shmem_team_destroy(shmem_team_t team)",
        "int shmem_ctx_create(long options, shmem_ctx_t *ctx)",
        "int shmem_team_create_ctx(shmem_team_t team, long options, shmem_ctx_t *ctx)",
        "int shmem_ctx_get_team(shmem_ctx_t ctx, shmem_team_t *team)",
        "void shmem_ctx_destroy(shmem_ctx_t ctx)",
    ):  # fmt: skip
        yield Row(prototype, "in_python")


def _hints() -> Iterator[Row]:
    """The routines that need do nothing: caches are coherent, and transfers batch themselves."""
    yield Row(
        "void shmem_ctx_session_start(shmem_ctx_t ctx, long options, "
        "const shmem_ctx_session_config_t *config, long config_mask)",
        "",
    )
    yield Row("void shmem_ctx_session_stop(shmem_ctx_t ctx)", "")
    for name in ("clear_cache_inv", "set_cache_inv", "udcflush"):
        yield Row(f"void shmem_{name}(void)", "")
    for name in ("clear_cache_line_inv", "set_cache_line_inv", "udcflush_line"):
        yield Row(f"void shmem_{name}(void *dest)", "")


def _transfers() -> Iterator[Row]:
    sides, strides = "TYPE *dest, const TYPE *source", "ptrdiff_t dst, ptrdiff_t sst"

    def rma(
        prototype: str, call: str, op: str, detail: str = "0", sizes: Types = MEM + BITS
    ) -> Row:
        return Row(prototype, call, op, detail, RMA, sizes, ctx=True)

    yield rma("void shmem_p(TYPE *dest, TYPE value, int pe)",
              "put(ctx, dest, &value, 1, pe)", "PUT", "BY_VALUE", ())  # fmt: skip
    yield rma("TYPE shmem_g(const TYPE *source, int pe)",
              "get(ctx, &result, source, 1, pe)", "GET", "BY_VALUE", ())  # fmt: skip
    for way in ("put", "get"):
        for nbi in ("", "_nbi"):
            yield rma(
                f"void shmem_{way}#{nbi}({sides}, size_t nelems, int pe)",
                f"{way}(ctx, dest, source, nelems, pe)",
                f"{way}{nbi}".upper(),
            )
        yield rma(
            f"void shmem_i{way}#({sides}, {strides}, size_t nelems, int pe)",
            "strided(ctx, dest, source, dst, sst, 1, nelems, pe)",
            way.upper(),
            sizes=BITS,
        )
        yield rma(
            f"void shmem_ib{way}#({sides}, {strides}, size_t bsize, size_t nblocks, int pe)",
            "strided(ctx, dest, source, dst, sst, bsize, nblocks, pe)",
            way.upper(),
            sizes=BITS,
        )
    for nbi in ("", "_nbi"):
        yield rma(
            f"void shmem_put#_signal{nbi}({sides}, size_t nelems, uint64_t *sig_addr, "
            "uint64_t signal, int sig_op, int pe)",
            "put_signal(ctx, dest, source, nelems, sig_addr, signal, sig_op, pe)",
            f"PUT{nbi}".upper(),
        )
    yield Row("void shmem_fence(void)", "order(ctx, 0, 0)", "FENCE", ctx=True)
    yield Row("void shmem_quiet(void)", "order(ctx, 0, 0)", "QUIET", ctx=True)
    yield Row("void shmem_pe_quiet(const int *target_pes, size_t npes)",
              "order(ctx, target_pes, npes)", "QUIET", "SOME_PES", ctx=True)  # fmt: skip


def _atomics() -> Iterator[Row]:
    # The name, the deprecated name, the operation, the parameters and the types.
    value = "TYPE *dest, TYPE value"
    updates: list[tuple[str, str, str, str, Types]] = [
        ("set", "set", "SET", value, FLOAT_AMO + AMO),
        ("inc", "inc", "ADD", "TYPE *dest", AMO),
        ("add", "add", "ADD", value, AMO),
    ]
    fetches: list[tuple[str, str, str, str, Types]] = [
        ("fetch", "fetch", "FETCH", "const TYPE *source", FLOAT_AMO + AMO),
        ("swap", "swap", "SWAP", value, FLOAT_AMO + AMO),
        ("compare_swap", "cswap", "COMPARE_SWAP", "TYPE *dest, TYPE cond, TYPE value", AMO),
        ("fetch_inc", "finc", "FETCH_ADD", "TYPE *dest", AMO),
        ("fetch_add", "fadd", "FETCH_ADD", value, AMO),
    ]
    for how in ("and", "or", "xor"):
        updates.append((how, "", how.upper(), value, BITWISE_AMO))
        fetches.append((f"fetch_{how}", "", f"FETCH_{how.upper()}", value, BITWISE_AMO))
    for rows, returns, old in ((updates, "void", "0"), (fetches, "TYPE", "&result")):
        for name, deprecated, op, taken, types in rows:
            given = "{}, {}, {}".format(
                "dest" if "dest" in taken else "source",
                "BITS(value)" if "value" in taken else int("dest" in taken),
                "BITS(cond)" if "cond" in taken else 0,
            )
            call, op = f"atomic(ctx, {given}, {old}, pe)", f"ATOMIC_{op}"
            yield Row(f"{returns} shmem_atomic_{name}({taken}, int pe)", call, op, "BY_VALUE",
                      types, ctx=True)  # fmt: skip
            if deprecated:
                # With all the types of the new name, since programs count on that.
                yield Row(
                    f"{returns} shmem_{deprecated}({taken}, int pe)", call, op, "BY_VALUE", types
                )
            if deprecated == "swap":
                yield Row("long shmem_swap(long *dest, long value, int pe)", call, op, "BY_VALUE")
            if rows is fetches:
                yield Row(f"void shmem_atomic_{name}_nbi(TYPE *fetch, {taken}, int pe)",
                          f"atomic(ctx, {given}, fetch, pe)", op, "0", types, ctx=True)  # fmt: skip
    for how in ("set", "add"):
        yield Row(
            f"void shmem_signal_{how}(uint64_t *sig_addr, uint64_t signal, int pe)",
            "atomic(ctx, sig_addr, signal, 0, 0, pe)",
            f"SIGNAL_{how.upper()}",
            "BY_VALUE",
            ctx=True,
        )
    yield Row("uint64_t shmem_signal_fetch(const uint64_t *sig_addr)",
              "signal_fetch(sig_addr, &result)")  # fmt: skip


def _waits() -> Iterator[Row]:
    one = "flags(ivar, 1, 0, 0, cmp, &cmp_value, &result)"
    differs = one.replace("cmp,", "SHMEM_CMP_NE,")
    for name, returns in (("wait_until", "void"), ("test", "int")):
        op = name.upper()
        yield Row(f"{returns} shmem_{name}(TYPE *ivar, int cmp, TYPE cmp_value)", one, op,
                  "FOR_ALL", SHORT + AMO)  # fmt: skip
        for mode, gives in (("all", returns), ("any", "size_t"), ("some", "size_t")):
            taken, indices = ("size_t *indices, ", "indices") if mode == "some" else ("", "0")
            for vector, value, values in (
                ("", "TYPE cmp_value", "&cmp_value"),
                ("_vector", "const TYPE *cmp_values", "cmp_values"),
            ):
                yield Row(
                    f"{gives} shmem_{name}_{mode}{vector}(TYPE *ivars, size_t nelems, {taken}"
                    f"const int *status, int cmp, {value})",
                    f"flags(ivars, nelems, {indices}, status, cmp, {values}, &result)",
                    op,
                    f"FOR_{mode.upper()}" + (" | VECTOR" if vector else ""),
                    SHORT + AMO,
                )
    wait = "WAIT_UNTIL"
    yield Row("void shmem_wait_until(long *ivar, int cmp, long cmp_value)", one, wait, "FOR_ALL")
    yield Row("void shmem_wait(long *ivar, long cmp_value)", differs, wait, "FOR_ALL")
    yield Row("void shmem_wait(TYPE *ivar, TYPE cmp_value)", differs, wait, "FOR_ALL", SHORT + AMO)
    yield Row("uint64_t shmem_signal_wait_until(uint64_t *sig_addr, int cmp, uint64_t cmp_value)",
              one.replace("ivar", "sig_addr"), wait, "FOR_ALL | GIVES_VALUE")  # fmt: skip
    for returns, name in (("void", "set_lock"), ("int", "test_lock"), ("void", "clear_lock")):
        yield Row(f"{returns} shmem_{name}(long *lock)", "lock(lock, &result)", name.upper())


def _collectives() -> Iterator[Row]:
    sides, team = "TYPE *dest, const TYPE *source", "shmem_team_t team"
    active_set = "int PE_start, int logPE_stride, int PE_size"
    yield Row("void shmem_barrier_all(void)", "barrier(TEAM(WORLD))", "BARRIER_ALL")
    yield Row("void shmem_sync_all(void)", "barrier(TEAM(WORLD))", "SYNC")
    yield Row(f"int shmem_team_sync({team})", "barrier(TEAM(team))", "SYNC")
    for name, op in (("barrier", "BARRIER_ALL"), ("sync", "SYNC")):
        yield Row(f"void shmem_{name}({active_set}, long *pSync)", "barrier(ACTIVE_SET)", op)
    for name, taken, given in (
        ("broadcast", "size_t nelems, int PE_root", "1, 1, nelems, PE_root"),
        ("collect", "size_t nelems", "1, 1, nelems, 0"),
        ("fcollect", "size_t nelems", "1, 1, nelems, 0"),
        ("alltoall", "size_t nelems", "1, 1, nelems, 0"),
        ("alltoalls", "ptrdiff_t dst, ptrdiff_t sst, size_t nelems", "dst, sst, nelems, 0"),
    ):
        op = name.upper().removesuffix("S")
        yield Row(f"int shmem_{name}#({team}, {sides}, {taken})",
                  f"collective(TEAM(team), dest, source, {given})", op, "0", RMA, MEM)  # fmt: skip
        yield Row(f"void shmem_{name}#({sides}, {taken}, {active_set}, long *pSync)",
                  f"collective(ACTIVE_SET, dest, source, {given})", op, sizes=WORDS)  # fmt: skip
    for names, new, old in (
        (("and", "or", "xor"), INTEGER, OLD_INTEGER),
        (("max", "min"), RMA, OLD_INTEGER + REAL),
        (("sum", "prod"), RMA + COMPLEX, OLD_INTEGER + REAL + COMPLEX),
    ):
        for name in names:
            given, operator = "dest, source, 1, 1, nreduce, 0", f"OPERATOR_{name.upper()}"
            yield Row(f"int shmem_{name}_reduce({team}, {sides}, size_t nreduce)",
                      f"collective(TEAM(team), {given})", "REDUCE", operator, new)  # fmt: skip
            yield Row(
                f"void shmem_{name}_to_all({sides}, int nreduce, {active_set}, TYPE *pWrk, "
                "long *pSync)",
                f"collective(REDUCING_SET, {given})", "REDUCE", operator, old, generic=False,
            )  # fmt: skip
    for name in ("sum_inscan", "sum_exscan"):
        yield Row(f"int shmem_{name}({team}, {sides}, size_t nelems)",
                  "collective(TEAM(team), dest, source, 1, 1, nelems, 0)", name.upper(),
                  "OPERATOR_SUM", RMA + COMPLEX)  # fmt: skip


TABLE = [
    row
    for part in (_setup, _memory_and_teams, _hints, _transfers, _atomics, _waits, _collectives)
    for row in part()
]
