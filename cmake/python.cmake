# The Python package's extension. It is built on the stable ABI, so any version's headers will do,
# and the one file serves Python 3.9 and later.

if(NOT CMAKE_CROSSCOMPILING OR SKBUILD)
  find_package(Python 3.9 QUIET COMPONENTS Interpreter)
  execute_process(COMMAND "${Python_EXECUTABLE}" -c "import sysconfig; print(sysconfig.get_path('include'))"
    OUTPUT_VARIABLE own_headers OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  file(GLOB system_headers /usr/include/python3.9 /usr/include/python3.[1-9][0-9])
  find_path(BESRA_PYTHON_INCLUDE Python.h PATHS ${own_headers} ${system_headers} NO_DEFAULT_PATH
    DOC "The folder of Python.h, from Python 3.9 or later")
endif()
if(NOT EXISTS "${BESRA_PYTHON_INCLUDE}/Python.h")
  set(cure "Install python3-dev, or name their folder with -DBESRA_PYTHON_INCLUDE.")
  if(SKBUILD)
    message(FATAL_ERROR "The package needs Python's headers. ${cure}")
  endif()
  message(WARNING "Without the headers of Python 3.9 or later, there is no Python package. ${cure}")
  return()
endif()

# Compiled apart from the libraries, so that it sees their public headers alone.
file(GLOB native_sources CONFIGURE_DEPENDS python/native/*.c)
add_library(besra_python_objects OBJECT ${native_sources})
target_include_directories(besra_python_objects PRIVATE include)
target_include_directories(besra_python_objects SYSTEM PRIVATE ${BESRA_PYTHON_INCLUDE})

set(package ${PROJECT_BINARY_DIR}/python/besra)
add_library(besra_python MODULE $<TARGET_OBJECTS:besra_python_objects>)
set_target_properties(besra_python PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${package} PREFIX "" OUTPUT_NAME _native SUFFIX .abi3.so)
target_link_libraries(besra_python PRIVATE besra_kit_internal)
# It exports its entry alone, so another libbesra in the process cannot answer this one's calls.
target_link_options(besra_python PRIVATE -Wl,--exclude-libs,ALL)

if(SKBUILD)
  install(TARGETS besra_python DESTINATION besra)
  install(TARGETS besra_program DESTINATION ${SKBUILD_SCRIPTS_DIR})
else()
  # With these links, PYTHONPATH=build/python runs the checkout.
  file(GLOB python_sources CONFIGURE_DEPENDS python/besra/*)
  list(FILTER python_sources EXCLUDE REGEX "/__pycache__$")
  file(MAKE_DIRECTORY ${package})
  foreach(source ${python_sources})
    get_filename_component(name ${source} NAME)
    file(CREATE_LINK ${source} ${package}/${name} SYMBOLIC)
  endforeach()
endif()
