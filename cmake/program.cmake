# The besra program and the examples.

file(GLOB_RECURSE cli_sources CONFIGURE_DEPENDS cli/*.c)
add_executable(besra_program ${cli_sources})
set_target_properties(besra_program PROPERTIES OUTPUT_NAME besra)
target_include_directories(besra_program PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(besra_program PRIVATE besra_kit_internal)
include(server/server.cmake)
include(gstreamer/gstreamer.cmake)

file(GLOB examples CONFIGURE_DEPENDS examples/*.c)
foreach(source ${examples})
  get_filename_component(name ${source} NAME_WE)
  add_executable(example_${name} ${source})
  target_link_libraries(example_${name} PRIVATE besra_kit besra m)
endforeach()
