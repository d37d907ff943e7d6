# The kernels for 16-bit numbers. AMX has only the matrix products, and leaves the rest to AVX-512.
set(half_products conv.c staging.c finish.c attention.c table.c)
set(half_kernels ${half_products} ../conv_depthwise.c ../epilogue.c ../elementwise.c ../resample.c)
list(TRANSFORM half_products PREPEND ${CMAKE_CURRENT_LIST_DIR}/)
list(TRANSFORM half_kernels PREPEND ${CMAKE_CURRENT_LIST_DIR}/)
if(cpu_family STREQUAL x86)
  besra_cpu_set(avx512_bf16 ISA AVX512_BF16 FLAGS ${avx512_core} -mavx512bf16 STAND_IN
    PROBE "vdpbf16ps %zmm0, %zmm1, %zmm2" SOURCES ${half_kernels})
  besra_cpu_set(amx_bf16 ISA AVX512_BF16 FLAGS ${avx512_core} -mavx512bf16 STAND_IN
    PROBE tilerelease SOURCES ${half_products})
elseif(cpu_family STREQUAL arm)
  besra_cpu_set(fhm ISA FHM FLAGS -march=armv8.2-a+fp16fml
    PROBE "fmlal v0.4s, v1.4h, v2.4h" SOURCES ${half_kernels})
endif()
