# The CPU kernels are one source, compiled for each instruction set.
file(GLOB cpu_kernels CONFIGURE_DEPENDS src/cpu/kernels/*.c)
besra_objects(besra_portable ${cpu_kernels})
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  besra_objects(besra_avx2 ${cpu_kernels})
  target_compile_options(besra_avx2 PRIVATE -DBESRA_ISA_AVX2 -mavx2 -mfma)
endif()
