# The tests in C: a program for each test_*.c, probe_*.c and fuzz_*.c. pytest runs them.
find_library(CMOCKA_LIBRARY cmocka REQUIRED)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.c fuzz/small_model.c)
add_library(besra_test_support STATIC ${support_sources})
target_include_directories(besra_test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR} ../src)
target_link_libraries(besra_test_support PUBLIC besra_internal ${CMOCKA_LIBRARY} m Threads::Threads)
if(has_cuda)
  target_include_directories(besra_test_support SYSTEM PUBLIC ${BESRA_CUDA_INCLUDE})
endif()

file(GLOB_RECURSE programs CONFIGURE_DEPENDS test_*.c probe_*.c fuzz_*.c)
list(APPEND programs ../bench/shapes.c)
if(has_cuda)
  list(APPEND programs ../bench/kernel_sweep.c ../bench/chain_sweep.c ../bench/cuda_plan.c)
else()
  list(FILTER programs EXCLUDE REGEX "/tests/cuda/")
endif()
foreach(source ${programs})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE besra_test_support)
  if(source MATCHES "/tests/(kit|fuzz)/")
    target_link_libraries(${name} PRIVATE besra_kit_internal)
  endif()
  # With BESRA_SANITIZE=fuzzer-no-link,address,undefined and clang, libFuzzer drives a fuzz target.
  # Otherwise it runs the files that it is given.
  if(name MATCHES "^fuzz_" AND BESRA_SANITIZE MATCHES "fuzzer")
    target_link_options(${name} PRIVATE -fsanitize=fuzzer)
  elseif(name MATCHES "^fuzz_")
    target_sources(${name} PRIVATE fuzz/replay.c)
  endif()
endforeach()

if(cpu_family STREQUAL x86)
  include(cpu/stand_in/stand_in.cmake)
endif()

target_link_options(test_host PRIVATE
  -Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=posix_memalign,--wrap=aligned_alloc)
