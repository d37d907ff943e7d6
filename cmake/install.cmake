# What `cmake --install` lays down, and the .deb and the tarball of it. The tree can be moved.

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)
set(staged ${PROJECT_BINARY_DIR}/staged)

set(libraries besra besra_static)
set(pkg_config_files besra.pc)
install(FILES include/besra/agreement.h include/besra/besra.h include/besra/post.h
  include/besra/track.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/besra)
if(BESRA_KIT)
  list(APPEND libraries besra_kit)
  list(APPEND pkg_config_files besra-kit.pc)
  install(DIRECTORY include/besra/kit DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/besra)
  install(FILES include/besra/kit.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/besra)
  install(TARGETS besra_program)
endif()
install(TARGETS ${libraries} EXPORT besra-targets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(FILES README.md CHANGELOG.md LICENSE TYPE DOC)
install(DIRECTORY docs examples TYPE DOC)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/besra)
install(EXPORT besra-targets NAMESPACE besra:: DESTINATION ${package_folder})
write_basic_package_version_file(${staged}/besra-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/besra-config.cmake ${staged}/besra-config-version.cmake
  DESTINATION ${package_folder})

file(RELATIVE_PATH headers_from_pc ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
foreach(name ${pkg_config_files})
  configure_file(cmake/${name}.in ${staged}/${name} @ONLY)
  install(FILES ${staged}/${name} DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endforeach()

# The program describes itself, so that these cannot fall behind it.
function(besra_printed_file folder name)
  add_custom_command(OUTPUT ${staged}/${name} COMMAND besra_program ${ARGN} > ${staged}/${name}
    DEPENDS besra_program VERBATIM)
  install(FILES ${staged}/${name} DESTINATION ${folder})
  set(printed_files ${printed_files} ${staged}/${name} PARENT_SCOPE)
endfunction()
if(BESRA_KIT AND (NOT CMAKE_CROSSCOMPILING OR CMAKE_CROSSCOMPILING_EMULATOR))
  besra_printed_file(${CMAKE_INSTALL_MANDIR}/man1 besra.1 manual)
  besra_printed_file(${CMAKE_INSTALL_DATADIR}/bash-completion/completions besra completions bash)
  besra_printed_file(${CMAKE_INSTALL_DATADIR}/zsh/site-functions _besra completions zsh)
  besra_printed_file(${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d besra.fish completions fish)
  add_custom_target(besra_help ALL DEPENDS ${printed_files})
endif()

set(CPACK_GENERATOR TGZ)
find_program(BESRA_SHLIBDEPS dpkg-shlibdeps)
if(BESRA_SHLIBDEPS)
  list(APPEND CPACK_GENERATOR DEB)
endif()
set(CPACK_PACKAGE_FILE_NAME besra-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/packages)
set(CPACK_PACKAGE_CONTACT "The Besra project")
set(CPACK_PACKAGE_DESCRIPTION "The besra program, and the C libraries with their headers. It runs Darknet, ONNX,
TensorFlow and safetensors detectors. A GPU needs only the NVIDIA driver.")
set(CPACK_STRIP_FILES ON)
set(CPACK_PROJECT_CONFIG_FILE ${PROJECT_SOURCE_DIR}/cmake/cpack.cmake)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY >=)
# dpkg-shlibdeps does not see the libraries that are loaded on first use. ffmpeg brings its own.
set(recommended ca-certificates ffmpeg fonts-dejavu-core libheif1 libtiff6 libwebpdemux2 libxml2
  "libmicrohttpd12 | libmicrohttpd12t64")
list(JOIN recommended ", " CPACK_DEBIAN_PACKAGE_RECOMMENDS)
set(CPACK_SOURCE_GENERATOR "")
include(CPack)
