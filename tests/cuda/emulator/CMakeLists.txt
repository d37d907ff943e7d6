# The target cuda_emulator: a libcuda.so.1, and a shared object for each module of kernels.
enable_language(CXX)
find_program(BESRA_EMULATOR_PYTHON python3 REQUIRED)
set(CMAKE_CXX_STANDARD 17)
set_directory_properties(PROPERTIES COMPILE_OPTIONS "" LINK_OPTIONS "")
add_compile_options(-O2 -march=x86-64-v3 -fno-strict-aliasing -fcf-protection=none)

add_library(cuda_emulator SHARED block.cpp device.cpp graphs.cpp memory.cpp modules.cpp streams.cpp
  tensor_cores.cpp)
set_target_properties(cuda_emulator PROPERTIES OUTPUT_NAME cuda SOVERSION 1)
target_include_directories(cuda_emulator PRIVATE include)
target_include_directories(cuda_emulator SYSTEM PRIVATE ${BESRA_CUDA_INCLUDE})
target_compile_definitions(cuda_emulator PRIVATE FATBIN_FOLDER="${fatbins}"
  MODULE_FOLDER="${CMAKE_CURRENT_BINARY_DIR}")
target_compile_options(cuda_emulator PRIVATE -Wall -Wextra $<$<BOOL:${BESRA_WERROR}>:-Werror>)
target_link_libraries(cuda_emulator PRIVATE ${CMAKE_DL_LIBS})
target_link_options(cuda_emulator PRIVATE -Wl,-Bsymbolic)

list(FILTER kernel_sources EXCLUDE REGEX "/kernels/hopper/")
foreach(source ${kernel_sources})
  get_filename_component(name ${source} NAME_WE)
  set(translated ${CMAKE_CURRENT_BINARY_DIR}/${name}.cpp)
  add_custom_command(OUTPUT ${translated}
    COMMAND ${CMAKE_CXX_COMPILER} -E -x c++ -std=c++17 -D__CUDACC__ -D__CUDA_ARCH__=900
      -I${CMAKE_CURRENT_SOURCE_DIR}/include -I${PROJECT_SOURCE_DIR}/include -I${PROJECT_SOURCE_DIR}/src
      -include cuda_builtins.h -MD -MF ${translated}.d -MT ${translated} -o ${translated} ${source}
    COMMAND ${BESRA_EMULATOR_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/translate.py ${translated}
    DEPENDS ${source} translate.py DEPFILE ${translated}.d
    COMMENT "Translating GPU kernels ${name}" VERBATIM)
  add_library(emulated_${name} MODULE ${translated})
  set_target_properties(emulated_${name} PROPERTIES PREFIX "" OUTPUT_NAME ${name})
  target_compile_options(emulated_${name} PRIVATE -w -fvisibility=hidden -fno-exceptions
    -fno-threadsafe-statics -fno-math-errno -fsanitize=alignment)
  # The library has the sanitizers' hooks. Without start files, .bss is the shared memory alone.
  target_link_options(emulated_${name} PRIVATE -nostartfiles)
  if(source MATCHES "/kernels/exact/")
    target_compile_options(emulated_${name} PRIVATE -ffp-contract=off -fsanitize=kernel-address
      --param=asan-instrumentation-with-call-threshold=0 --param=asan-stack=0 --param=asan-globals=0)
  else()
    target_compile_options(emulated_${name} PRIVATE -ffp-contract=fast)
  endif()
  add_dependencies(cuda_emulator emulated_${name})
endforeach()
