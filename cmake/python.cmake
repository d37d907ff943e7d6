# The Python package's native library. It is loaded by ctypes, so it needs no Python to build, and
# one wheel serves every version.

add_library(besra_python MODULE python/native.c ${objects})
set_target_properties(besra_python PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/python/besra)
target_link_libraries(besra_python PRIVATE besra_kit_internal)
# Another libbesra in the process must not answer this one's calls.
target_link_options(besra_python PRIVATE -Wl,-Bsymbolic)

if(SKBUILD)
  install(TARGETS besra_python DESTINATION besra)
  install(TARGETS besra_program DESTINATION ${SKBUILD_SCRIPTS_DIR})
else()
  # With these links, PYTHONPATH=build/python runs the checkout.
  file(GLOB python_sources CONFIGURE_DEPENDS python/besra/*)
  list(FILTER python_sources EXCLUDE REGEX "/__pycache__$")
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/python/besra)
  foreach(source ${python_sources})
    get_filename_component(name ${source} NAME)
    file(CREATE_LINK ${source} ${PROJECT_BINARY_DIR}/python/besra/${name} SYMBOLIC)
  endforeach()
endif()
