# libbesra, shared and static, from one set of objects.

function(besra_objects name)
  add_library(${name} OBJECT ${ARGN})
  target_include_directories(${name} PRIVATE include src)
  set(objects ${objects} $<TARGET_OBJECTS:${name}> PARENT_SCOPE)
endfunction()

file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS src/*.c)
list(FILTER core_sources EXCLUDE REGEX "/src/(base/|cuda/|cpu/kernels/|backend/cuda_code.c)")
besra_objects(besra_core ${core_sources})
file(GLOB base_sources CONFIGURE_DEPENDS src/base/*.c)
besra_objects(besra_base ${base_sources})

include(cmake/cpu.cmake)
include(cmake/cuda.cmake)
# Apart, so that other architectures do not compile the whole core again.
besra_objects(besra_device src/backend/cuda_code.c)
target_compile_definitions(besra_device PRIVATE BESRA_CUDA_CODE="${cuda_code}")

# An archive has no hidden symbols, so the one for users is a single object in which they are made
# local. Tests reach them through besra_internal.
add_library(besra_internal STATIC ${objects})
add_custom_command(OUTPUT besra.o
  COMMAND ${CMAKE_LINKER} -r --whole-archive $<TARGET_FILE:besra_internal> -o besra.o
  COMMAND ${CMAKE_OBJCOPY} --localize-hidden besra.o
  DEPENDS besra_internal VERBATIM)
add_library(besra_static STATIC ${PROJECT_BINARY_DIR}/besra.o)
set_target_properties(besra_static PROPERTIES OUTPUT_NAME besra LINKER_LANGUAGE C)

add_library(besra SHARED ${objects})
set_target_properties(besra PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
foreach(library besra besra_static besra_internal)
  target_include_directories(${library} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_link_libraries(${library} PRIVATE m Threads::Threads ${CMAKE_DL_LIBS})
endforeach()
if(NOT BESRA_SANITIZE)
  target_link_options(besra PRIVATE -Wl,--no-undefined)
endif()
