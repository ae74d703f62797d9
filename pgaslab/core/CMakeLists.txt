cmake_minimum_required(VERSION 3.20)
project(pgaslab LANGUAGES C)

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module NumPy)
find_package(Threads REQUIRED)
set(here ${CMAKE_CURRENT_SOURCE_DIR})
set(made ${CMAKE_CURRENT_BINARY_DIR})

add_custom_command(
  OUTPUT ${made}/records.pxi
  COMMAND Python::Interpreter ${here}/generate.py ${here}/../records.py ${made}/records.pxi
  DEPENDS ${here}/generate.py ${here}/../records.py
  VERBATIM)
add_custom_target(records DEPENDS ${made}/records.pxi)

# The module `name`, from its .pyx and the parts in `folders`. Further arguments are its C flags.
function(add_extension name folders)
  list(TRANSFORM folders PREPEND ${here}/)
  list(TRANSFORM folders APPEND /*.pxi)
  file(GLOB parts CONFIGURE_DEPENDS ${folders})
  add_custom_command(
    OUTPUT ${made}/${name}.c
    COMMAND Python::Interpreter -m cython --module-name pgaslab.core.${name} -I ${made}
            ${here}/${name}.pyx -o ${made}/${name}.c
    DEPENDS ${here}/${name}.pyx ${parts} records ${made}/records.pxi
    VERBATIM)
  python_add_library(${name} MODULE ${made}/${name}.c WITH_SOABI)
  target_include_directories(${name} PRIVATE ${here})
  target_link_libraries(${name} PRIVATE Python::NumPy)
  target_compile_definitions(${name} PRIVATE NPY_NO_DEPRECATED_API=NPY_2_0_API_VERSION
                                             NPY_TARGET_VERSION=NPY_2_0_API_VERSION)
  target_compile_options(${name} PRIVATE -fno-strict-aliasing ${ARGN})
  set_target_properties(${name} PROPERTIES C_STANDARD 11 C_VISIBILITY_PRESET hidden)
  install(TARGETS ${name} DESTINATION pgaslab/core)
endfunction()

# Fused multiply-adds would make a reduction's bits depend on the compiler's choice of loop.
add_extension(_core ".;net;trace;fast;upc;check;jit;c;probe" -O3 -ffp-contract=off)
target_sources(_core PRIVATE trace/stack.c)
target_link_libraries(_core PRIVATE Threads::Threads)
# Left to itself, the compiler stops inlining in a module of this size, and a put takes a third longer.
# Cython before 3.3 has inline functions that call themselves, and cannot be built so.
target_compile_options(_core PRIVATE "-DCYTHON_INLINE=inline __attribute__((always_inline))")
if(CMAKE_C_COMPILER_ID STREQUAL "GNU")
  target_compile_options(_core PRIVATE -fno-plt -fno-inline-functions-called-once)
endif()

# OpenSHMEM for C programs: the headers, and the library that calls `_core`.
file(GLOB templates ${here}/c/*.in)
add_custom_command(
  OUTPUT ${made}/c/library.c
  COMMAND Python::Interpreter ${here}/c/generate.py ${made}/c
  DEPENDS ${here}/c/generate.py ${here}/c/table.py ${templates} ${here}/../records.py
  VERBATIM)
add_library(pgaslab_shmem SHARED ${made}/c/library.c)
if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  target_sources(pgaslab_shmem PRIVATE ${here}/c/hooks.c ${here}/c/libc_hooks.c
                                       ${here}/c/unhooked.c ${here}/c/by_value.c)
endif()
target_include_directories(pgaslab_shmem PRIVATE ${here}/c ${made}/c/include)
target_compile_options(pgaslab_shmem PRIVATE -O2 -fno-strict-aliasing)
set_target_properties(pgaslab_shmem PROPERTIES C_STANDARD 11 C_VISIBILITY_PRESET hidden SUFFIX .so)
install(TARGETS pgaslab_shmem DESTINATION pgaslab/core/lib)
install(DIRECTORY ${made}/c/include DESTINATION pgaslab/core)

# Only a checked run needs these two: the hooks on the PEs, and the detector beside them.
add_extension(_hooks check/hooks -O2 -fwrapv)
add_extension(_detector check/detector -O2)

# The owners' and the senders' loops in irregular operations.
add_extension(_irregular irregular -O3 -fwrapv)

# A roofline needs fused multiply-adds, and a copy loop that does not become a call of memcpy.
add_extension(_roofs probe -O3 -ffp-contract=fast -fno-builtin)

# What a C program takes for its own process: exit, malloc, fork and their like.
if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  add_library(pgaslab_process SHARED process/life.c process/resources.c process/state.c)
  target_link_libraries(pgaslab_process PRIVATE pgaslab_shmem m Threads::Threads)
  set_target_properties(pgaslab_process PROPERTIES C_STANDARD 11 C_VISIBILITY_PRESET hidden
                                                   INSTALL_RPATH $ORIGIN)
  install(TARGETS pgaslab_process DESTINATION pgaslab/core/lib)
endif()
