# The CUDA backend: a fatbin for each .cu file, embedded in the library. Sets cuda_code.

set(BESRA_CUDA_ARCHITECTURES "" CACHE STRING
  "GPU code to build, such as 86;89;80-ptx. Empty: sm_75 to sm_120, Tegra on Arm, and PTX for later GPUs")
if(BESRA_CUDA)
  find_program(BESRA_NVCC nvcc HINTS ENV CUDA_HOME ENV CUDA_PATH PATHS /usr/local/cuda PATH_SUFFIXES bin)
endif()
set(nvcc_version 0)
if(NOT BESRA_CUDA OR NOT BESRA_NVCC)
  message(STATUS "Besra: CPU only. GPUs need BESRA_CUDA=ON and nvcc on the PATH or in BESRA_NVCC")
else()
  execute_process(COMMAND ${BESRA_NVCC} --version OUTPUT_VARIABLE nvcc_banner)
  set(found "of no known version")
  if(nvcc_banner MATCHES "release ([0-9]+\\.[0-9]+)")
    set(nvcc_version ${CMAKE_MATCH_1})
    set(found ${nvcc_version})
  endif()
  if(nvcc_version VERSION_LESS 12)
    message(WARNING "Besra: CPU only. ${BESRA_NVCC} is CUDA ${found}, and GPUs need CUDA 12 or "
      "later. Install that, and name its nvcc in BESRA_NVCC.")
  endif()
endif()
if(nvcc_version VERSION_LESS 12)
  besra_objects(besra_cuda src/cuda/absent.c)
  return()
endif()

get_filename_component(toolkit ${BESRA_NVCC} REALPATH)
get_filename_component(toolkit ${toolkit}/../.. ABSOLUTE)
find_path(BESRA_CUDA_INCLUDE cuda.h REQUIRED
  HINTS ${toolkit}/include ${toolkit}/targets/${CMAKE_SYSTEM_PROCESSOR}-linux/include
    ${toolkit}/targets/sbsa-linux/include)
execute_process(COMMAND ${BESRA_NVCC} --list-gpu-code OUTPUT_VARIABLE known COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL "[0-9]+" known "${known}")

string(REGEX MATCHALL "[^;, ]+" architectures "${BESRA_CUDA_ARCHITECTURES}")
if(architectures STREQUAL "none")
  # For the emulator in tests/cuda, which has its own build of the kernels.
  set(architectures "")
  set(cuda_code none)
elseif(NOT architectures)
  set(wanted 75 80 86 90 100 120)
  # Code for a desktop GPU does not run on Tegra (CUDA's programming guide, "Binary Compatibility").
  # Xavier is 72, Orin 87, Thor 101 in CUDA 12 and 110 in CUDA 13, and GB10 is 121.
  if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
    list(APPEND wanted 72 87 88 101 110 121)
    list(SORT wanted COMPARE NATURAL)
  endif()
  foreach(number ${wanted})
    if(number IN_LIST known)
      list(APPEND architectures ${number})
    endif()
  endforeach()
  list(APPEND architectures 80-ptx)
endif()

# Kernels differ only at sm_75, sm_80 and sm_90, so later GPUs share those front-end passes.
foreach(entry ${architectures})
  string(REGEX REPLACE "^sm_|-ptx$|-real$" "" number ${entry})
  if(NOT number IN_LIST known)
    message(FATAL_ERROR "BESRA_CUDA_ARCHITECTURES has `${entry}`; ${BESRA_NVCC} knows ${known}, "
      "each also as NN-ptx. GPUs before sm_75 need a CUDA 12 toolkit.")
  endif()
  set(virtual ${number})
  if(entry MATCHES "-ptx$")
    set(code compute_${number})
  else()
    set(code sm_${number})
    if(number GREATER_EQUAL 90)
      set(virtual 90)
    elseif(number GREATER_EQUAL 80)
      set(virtual 80)
    endif()
  endif()
  list(APPEND portable_targets -gencode=arch=compute_${virtual},code=${code})
  list(APPEND cuda_code ${code})
endforeach()

# The wgmma kernels are for sm_90a alone. In a build without it, their module is empty.
if(sm_90 IN_LIST cuda_code AND nvcc_version VERSION_GREATER_EQUAL 12.3)
  set(has_wgmma 1)
  set(hopper_targets -gencode=arch=compute_90a,code=sm_90a)
else()
  set(has_wgmma 0)
  list(SUBLIST portable_targets 0 1 hopper_targets)
endif()
list(JOIN cuda_code " " cuda_code)
message(STATUS "Besra: GPU code for ${cuda_code}")

set(nvcc_flags -fatbin -std=c++17 -Xfatbin=-compress-all -Wno-deprecated-gpu-targets
  -I${PROJECT_SOURCE_DIR}/include -I${PROJECT_SOURCE_DIR}/src)
if(BESRA_WERROR)
  list(APPEND nvcc_flags -Werror=all-warnings)
endif()

# Every kernel depends on this file, which changes whenever the architectures do.
set(fatbins ${PROJECT_BINARY_DIR}/fatbins)
file(CONFIGURE OUTPUT ${fatbins}/flags.txt CONTENT "${BESRA_NVCC};${portable_targets};${nvcc_flags}")

file(GLOB_RECURSE kernel_sources CONFIGURE_DEPENDS src/cuda/kernels/*.cu)
foreach(source ${kernel_sources})
  get_filename_component(name ${source} NAME_WE)
  set(flags ${nvcc_flags} ${portable_targets})
  if(source MATCHES "/kernels/exact/")
    list(APPEND flags -fmad=false) # These must give the CPU's bits.
  elseif(source MATCHES "/kernels/hopper/")
    set(flags ${nvcc_flags} ${hopper_targets})
  endif()
  if(architectures)
    add_custom_command(OUTPUT ${fatbins}/${name}.fatbin
      COMMAND ${BESRA_NVCC} ${flags} -MD -MF ${fatbins}/${name}.d -o ${fatbins}/${name}.fatbin ${source}
      DEPENDS ${source} ${fatbins}/flags.txt DEPFILE ${fatbins}/${name}.d
      COMMENT "Building GPU kernels ${name}" VERBATIM)
  else()
    file(CONFIGURE OUTPUT ${fatbins}/${name}.fatbin CONTENT "${name} has no code.")
  endif()
  list(APPEND fatbin_files ${fatbins}/${name}.fatbin)
endforeach()

file(GLOB_RECURSE cuda_sources CONFIGURE_DEPENDS src/cuda/*.c)
list(FILTER cuda_sources EXCLUDE REGEX "/absent.c$")
besra_objects(besra_cuda ${cuda_sources} ${fatbin_files})
target_include_directories(besra_cuda SYSTEM PRIVATE ${BESRA_CUDA_INCLUDE})
set_source_files_properties(src/cuda/fatbins.c PROPERTIES
  OBJECT_DEPENDS "${fatbin_files}" COMPILE_DEFINITIONS BESRA_FATBINS="${fatbins}")
target_compile_definitions(besra_cuda PRIVATE BESRA_HAS_WGMMA=${has_wgmma})
set(has_cuda ON)

if(BESRA_TESTS AND CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  add_subdirectory(tests/cuda/emulator emulator EXCLUDE_FROM_ALL)
endif()
