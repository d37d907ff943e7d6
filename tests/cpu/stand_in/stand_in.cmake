# The sets for AMX and AVX-512's extensions, compiled over plain C, so that their logic is tested on
# any processor with AVX2. A header in this folder takes the place of its namesake in src/.
# stand_in_kernels is test_cpu_kernels with them, and stand_in_besra the program.
get_property(sets GLOBAL PROPERTY besra_stand_in_sets)
set(includes ${CMAKE_CURRENT_LIST_DIR} ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
set(stand_ins "")

function(besra_stand_in name)
  add_library(stand_in_${name} OBJECT ${ARGN})
  target_include_directories(stand_in_${name} PRIVATE ${includes})
  target_compile_options(stand_in_${name} PRIVATE -mavx2 -mfma -Wno-psabi ${simd_options} -O2)
  set(stand_ins ${stand_ins} $<TARGET_OBJECTS:stand_in_${name}> PARENT_SCOPE)
endfunction()

besra_stand_in(processor ${CMAKE_CURRENT_LIST_DIR}/processor.c)
foreach(name ${sets})
  get_target_property(sources besra_${name} SOURCES)
  get_target_property(definitions besra_${name} COMPILE_DEFINITIONS)
  list(TRANSFORM sources PREPEND ${PROJECT_SOURCE_DIR}/ REGEX "^[^/]")
  besra_stand_in(${name} ${sources})
  target_compile_definitions(stand_in_${name} PRIVATE ${definitions} BESRA_STAND_IN)
endforeach()

add_executable(stand_in_kernels ${CMAKE_CURRENT_LIST_DIR}/../test_cpu_kernels.c ${stand_ins})
target_link_libraries(stand_in_kernels PRIVATE besra_test_support)

add_executable(stand_in_besra $<TARGET_OBJECTS:besra_program> ${stand_ins})
target_link_libraries(stand_in_besra PRIVATE $<TARGET_PROPERTY:besra_program,LINK_LIBRARIES>)
set_target_properties(stand_in_besra PROPERTIES LINKER_LANGUAGE C)
add_dependencies(stand_in_besra besra_program)
