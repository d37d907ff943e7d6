# libbesra, shared and static, from one set of objects.

function(besra_objects name)
  add_library(${name} OBJECT ${ARGN})
  target_include_directories(${name} PRIVATE include src)
  set(objects ${objects} $<TARGET_OBJECTS:${name}> PARENT_SCOPE)
endfunction()

file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS src/*.c)
list(FILTER core_sources EXCLUDE REGEX "/src/(cuda|cpu/kernels)/")
besra_objects(besra_core ${core_sources})

include(cmake/cpu.cmake)
include(cmake/cuda.cmake)
set_source_files_properties(src/api/device.c PROPERTIES
  COMPILE_DEFINITIONS BESRA_CUDA_CODE="${cuda_code}")

add_library(besra SHARED ${objects})
add_library(besra_static STATIC ${objects})
set_target_properties(besra PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
set_target_properties(besra_static PROPERTIES OUTPUT_NAME besra)
foreach(library besra besra_static)
  target_include_directories(${library} PUBLIC include)
  target_link_libraries(${library} PRIVATE m Threads::Threads ${CMAKE_DL_LIBS})
endforeach()
if(NOT BESRA_SANITIZE)
  target_link_options(besra PRIVATE -Wl,--no-undefined)
endif()
