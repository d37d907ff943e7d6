# The tests in C. pytest runs them, with the rest.
find_library(CMOCKA_LIBRARY cmocka REQUIRED)

function(besra_test name)
  add_executable(${name} ${ARGN})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(${name} PRIVATE besra_internal ${CMOCKA_LIBRARY} m Threads::Threads)
endfunction()

set(harness c/kernel_case.c c/kernel_cases.c)
besra_test(test_cpu_kernels c/test_cpu_kernels.c ${harness})
besra_test(test_cpu_parts c/test_cpu_parts.c)
besra_test(test_passes c/test_passes.c)
besra_test(test_host c/test_host.c)
target_link_options(test_host PRIVATE
  -Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=posix_memalign,--wrap=aligned_alloc)
if(has_cuda)
  besra_test(test_cuda_choices c/test_cuda_choices.c)
  target_include_directories(test_cuda_choices SYSTEM PRIVATE ${BESRA_CUDA_INCLUDE})
  besra_test(test_cuda_kernels c/test_cuda_kernels.c ${harness})
  target_include_directories(test_cuda_kernels SYSTEM PRIVATE ${BESRA_CUDA_INCLUDE})
endif()

# With BESRA_SANITIZE=fuzzer-no-link,address,undefined and clang, libFuzzer drives it. Otherwise it
# runs the files that it is given.
foreach(target fuzz_darknet fuzz_onnx fuzz_tensorflow)
  besra_test(${target} fuzz/${target}.c fuzz/small_model.c)
  if(BESRA_SANITIZE MATCHES "fuzzer")
    target_link_options(${target} PRIVATE -fsanitize=fuzzer)
  else()
    target_sources(${target} PRIVATE fuzz/replay.c)
  endif()
endforeach()

if(has_cuda)
  besra_test(kernel_sweep ../bench/kernel_sweep.c)
  target_include_directories(kernel_sweep SYSTEM PRIVATE ${BESRA_CUDA_INCLUDE})
endif()
