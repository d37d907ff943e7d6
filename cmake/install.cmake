# What `cmake --install` lays down, and the .deb and the tarball of it. The tree can be moved.

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)
set(staged ${PROJECT_BINARY_DIR}/staged)

install(TARGETS besra_program)
install(TARGETS besra besra_static EXPORT besra-targets
  INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/besra TYPE INCLUDE)
install(FILES README.md LICENSE TYPE DOC)
install(DIRECTORY docs examples TYPE DOC)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/besra)
install(EXPORT besra-targets NAMESPACE besra:: DESTINATION ${package_folder})
write_basic_package_version_file(${staged}/besra-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/besra-config.cmake ${staged}/besra-config-version.cmake
  DESTINATION ${package_folder})

file(RELATIVE_PATH headers_from_pc ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/besra.pc.in ${staged}/besra.pc @ONLY)
install(FILES ${staged}/besra.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

# The program describes itself, so that these cannot fall behind it.
function(besra_printed_file folder name)
  add_custom_command(OUTPUT ${staged}/${name} COMMAND besra_program ${ARGN} > ${staged}/${name}
    DEPENDS besra_program VERBATIM)
  install(FILES ${staged}/${name} DESTINATION ${folder})
  set(printed_files ${printed_files} ${staged}/${name} PARENT_SCOPE)
endfunction()
if(NOT CMAKE_CROSSCOMPILING OR CMAKE_CROSSCOMPILING_EMULATOR)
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
set(CPACK_PACKAGE_DESCRIPTION "The besra program, and the C library with its headers. It runs Darknet, ONNX,
TensorFlow and safetensors detectors. A GPU needs only the NVIDIA driver.")
set(CPACK_STRIP_FILES ON)
set(CPACK_PROJECT_CONFIG_FILE ${PROJECT_SOURCE_DIR}/cmake/cpack.cmake)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY >=)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "ca-certificates, ffmpeg, fonts-dejavu-core")
set(CPACK_SOURCE_GENERATOR "")
include(CPack)
