# The CPU's kernel sets. src/cpu/isa/sets.c lists them, with the features that each needs.
include(CheckCSourceCompiles)

# Under sanitizers the SIMD sets check only their addresses, and keep their sums in registers: eight
# times as fast. The portable set has the same source, and every check.
if(BESRA_SANITIZE MATCHES "address")
  set(simd_options -O3 -fno-sanitize=undefined -fno-sanitize-address-use-after-scope)
endif()

# Compiles SOURCES as the set `name`, over the vectors of src/cpu/isa/<ISA>.h. They define the table
# ISA_SYMBOL(kernels), and can tell their set by BESRA_SET_<NAME>.
# - PROBE is one instruction in assembly. A compiler that lacks it or the FLAGS leaves the set out.
# - STAND_IN has the tests compile the set again, over the plain C of tests/cpu/stand_in.
function(besra_cpu_set name)
  cmake_parse_arguments(PARSE_ARGV 1 set "STAND_IN" "ISA;PROBE" "FLAGS;SOURCES")
  string(TOUPPER ${name} upper)
  if(set_PROBE)
    list(JOIN set_FLAGS " " CMAKE_REQUIRED_FLAGS)
    set(CMAKE_REQUIRED_QUIET ON)
    check_c_source_compiles("int main(void) { __asm__(\"${set_PROBE}\"); }" BESRA_COMPILES_${upper})
    if(NOT BESRA_COMPILES_${upper})
      message(STATUS "The compiler is too old for the ${name} kernels, which are left out")
      return()
    endif()
  endif()
  besra_objects(besra_${name} ${set_SOURCES})
  target_compile_definitions(besra_${name} PRIVATE
    BESRA_CPU_SET=${name} BESRA_SET_${upper} BESRA_ISA_${set_ISA})
  if(set_ISA STREQUAL PORTABLE)
    unset(simd_options)
  endif()
  target_compile_options(besra_${name} PRIVATE ${set_FLAGS} ${simd_options})
  set_property(SOURCE src/cpu/isa/sets.c APPEND PROPERTY COMPILE_DEFINITIONS BESRA_HAS_${upper})
  if(set_STAND_IN)
    set_property(GLOBAL APPEND PROPERTY besra_stand_in_sets ${name})
  endif()
  set(objects ${objects} PARENT_SCOPE)
endfunction()

# The FP32 kernels are one source, compiled for each kind of vector.
file(GLOB cpu_kernels CONFIGURE_DEPENDS src/cpu/kernels/*.c)
besra_cpu_set(portable ISA PORTABLE SOURCES ${cpu_kernels})
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(cpu_family x86)
  besra_cpu_set(avx2 ISA AVX2 FLAGS -mavx2 -mfma SOURCES ${cpu_kernels})
  besra_cpu_set(avx512 ISA AVX512 FLAGS -mavx512f -mfma SOURCES ${cpu_kernels})
  # What BESRA_CPU_AVX512_CORE stands for.
  set(avx512_core -mavx512f -mavx512bw -mavx512dq -mavx512vl -mfma)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  set(cpu_family arm)
  besra_cpu_set(neon ISA NEON SOURCES ${cpu_kernels})
endif()

# A folder of kernels for a narrower number type declares its own sets.
file(GLOB narrow_sets CONFIGURE_DEPENDS src/cpu/kernels/*/sets.cmake)
foreach(file ${narrow_sets})
  include(${file})
endforeach()
