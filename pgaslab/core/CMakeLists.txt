cmake_minimum_required(VERSION 3.20)
project(pgaslab LANGUAGES C)

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module NumPy)
find_package(Threads REQUIRED)
set(here ${CMAKE_CURRENT_SOURCE_DIR})
set(made ${CMAKE_CURRENT_BINARY_DIR})
file(GLOB parts CONFIGURE_DEPENDS ${here}/*.pxi)

add_custom_command(
  OUTPUT ${made}/records.pxi
  COMMAND Python::Interpreter ${here}/generate.py ${here}/../records.py ${made}/records.pxi
  DEPENDS ${here}/generate.py ${here}/../records.py
  VERBATIM)
add_custom_command(
  OUTPUT ${made}/_core.c
  COMMAND Python::Interpreter -m cython --module-name pgaslab.core._core -I ${made}
          ${here}/_core.pyx -o ${made}/_core.c
  DEPENDS ${here}/_core.pyx ${parts} ${made}/records.pxi
  VERBATIM)

python_add_library(_core MODULE ${made}/_core.c WITH_SOABI)
target_include_directories(_core PRIVATE ${here})
target_link_libraries(_core PRIVATE Python::NumPy Threads::Threads)
target_compile_definitions(_core PRIVATE NPY_NO_DEPRECATED_API=NPY_2_0_API_VERSION
                                         NPY_TARGET_VERSION=NPY_2_0_API_VERSION)
# Fused multiply-adds would make a reduction's bits depend on the compiler's choice of loop.
target_compile_options(_core PRIVATE -O3 -fno-strict-aliasing -ffp-contract=off)
# Left to itself, the compiler stops inlining in a module of this size.
if(CMAKE_C_COMPILER_ID STREQUAL "GNU")
  target_compile_options(_core PRIVATE -fno-plt --param=inline-unit-growth=200 --param=max-inline-insns-single=400)
endif()
set_target_properties(_core PROPERTIES C_STANDARD 11 C_VISIBILITY_PRESET hidden)
install(TARGETS _core DESTINATION pgaslab/core)

# The hooks of a checked run need nothing from inside the core, and only such a run loads them.
file(GLOB hooks CONFIGURE_DEPENDS ${here}/hooks/*.pxi)
add_custom_command(
  OUTPUT ${made}/_hooks.c
  COMMAND Python::Interpreter -m cython --module-name pgaslab.core._hooks ${here}/_hooks.pyx
          -o ${made}/_hooks.c
  DEPENDS ${here}/_hooks.pyx ${hooks}
  VERBATIM)
python_add_library(_hooks MODULE ${made}/_hooks.c WITH_SOABI)
target_link_libraries(_hooks PRIVATE Python::NumPy)
target_compile_definitions(_hooks PRIVATE NPY_NO_DEPRECATED_API=NPY_2_0_API_VERSION
                                          NPY_TARGET_VERSION=NPY_2_0_API_VERSION)
target_compile_options(_hooks PRIVATE -O2 -fno-strict-aliasing -fwrapv)
install(TARGETS _hooks DESTINATION pgaslab/core)
