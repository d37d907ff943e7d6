# The GStreamer plugin, where GStreamer's headers are. It is an install component of its own, so
# that the packages do not depend on GStreamer.
pkg_check_modules(GSTREAMER QUIET IMPORTED_TARGET gstreamer-video-1.0>=1.20)
if(NOT GSTREAMER_FOUND)
  message(STATUS "libgstreamer-plugins-base1.0-dev is missing, so besradetect is not built")
  return()
endif()

file(GLOB element_sources CONFIGURE_DEPENDS gstreamer/*.c)
add_library(gstbesra MODULE ${element_sources})
set_target_properties(gstbesra PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/gstreamer
  INSTALL_RPATH $ORIGIN/..)
target_include_directories(gstbesra PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(gstbesra PRIVATE besra_kit PkgConfig::GSTREAMER m)
include(GNUInstallDirs)
install(TARGETS gstbesra DESTINATION ${CMAKE_INSTALL_LIBDIR}/gstreamer-1.0 COMPONENT gstreamer
  EXCLUDE_FROM_ALL)
set(element_targets gstbesra)

if(BESRA_TESTS)
  add_executable(drive_gstreamer tests/gstreamer/drive_gstreamer.c)
  target_link_libraries(drive_gstreamer PRIVATE PkgConfig::GSTREAMER)
  list(APPEND element_targets drive_gstreamer)
endif()

pkg_check_modules(ANALYTICS QUIET IMPORTED_TARGET gstreamer-analytics-1.0>=1.24)
if(ANALYTICS_FOUND)
  foreach(target ${element_targets})
    target_compile_definitions(${target} PRIVATE HAS_ANALYTICS GST_USE_UNSTABLE_API)
    target_link_libraries(${target} PRIVATE PkgConfig::ANALYTICS)
  endforeach()
endif()
