# The INT8 kernels are one source, compiled for each way of multiplying bytes. An extension that
# only speeds up matrix products has just that kernel.
set(products table.c gemm.c band.c epilogue.c quantise.c)
set(all ${products} depthwise.c maps.c)
list(TRANSFORM products PREPEND src/cpu/kernels/int8/)
list(TRANSFORM all PREPEND src/cpu/kernels/int8/)

besra_cpu_set(portable_int8 ISA PORTABLE SOURCES ${all})
if(cpu_family STREQUAL x86)
  list(APPEND all src/cpu/kernels/int8/winograd.c)
  besra_cpu_set(avx2_int8 ISA AVX2 FLAGS -mavx2 -mfma SOURCES ${all})
  besra_cpu_set(avx_vnni ISA AVX2 PROBE "{vex} vpdpbusd %ymm0, %ymm0, %ymm0"
    FLAGS -mavx2 -mfma -mavxvnni SOURCES ${all})
  besra_cpu_set(avx512_vnni ISA AVX512 PROBE "vpdpbusd %zmm0, %zmm0, %zmm0" STAND_IN
    FLAGS ${avx512_core} -mavx512vnni SOURCES ${all})
  besra_cpu_set(amx_int8 ISA AVX512 PROBE tilerelease STAND_IN
    FLAGS ${avx512_core} -mavx512vnni SOURCES ${products})
elseif(cpu_family STREQUAL arm)
  besra_cpu_set(neon_int8 ISA NEON SOURCES ${all})
  besra_cpu_set(dotprod ISA NEON PROBE "sdot v0.4s, v0.16b, v0.16b"
    FLAGS -march=armv8.2-a+dotprod SOURCES ${all})
  besra_cpu_set(i8mm ISA NEON PROBE "smmla v0.4s, v0.16b, v0.16b"
    FLAGS -march=armv8.2-a+dotprod+i8mm SOURCES ${products})
endif()
