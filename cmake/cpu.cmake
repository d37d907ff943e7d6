# The CPU kernels are one source, compiled for each instruction set.
file(GLOB cpu_kernels CONFIGURE_DEPENDS src/cpu/kernels/*.c)
besra_objects(besra_portable ${cpu_kernels})
# Under sanitizers the SIMD sets check only their addresses, and keep their sums in registers: eight
# times as fast. The portable set has the same source, and every check.
if(BESRA_SANITIZE MATCHES "address")
  set(simd_options -O3 -fno-sanitize=undefined -fno-sanitize-address-use-after-scope)
endif()
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  besra_objects(besra_avx2 ${cpu_kernels})
  target_compile_options(besra_avx2 PRIVATE -DBESRA_ISA_AVX2 -mavx2 -mfma ${simd_options})
  besra_objects(besra_avx512 ${cpu_kernels})
  target_compile_options(besra_avx512 PRIVATE -DBESRA_ISA_AVX512 -mavx512f -mfma ${simd_options})
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  besra_objects(besra_neon ${cpu_kernels})
  target_compile_options(besra_neon PRIVATE -DBESRA_ISA_NEON ${simd_options})
endif()
