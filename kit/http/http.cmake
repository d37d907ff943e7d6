# The HTTP server under `besra serve` and the preview.
pkg_check_modules(MICROHTTPD QUIET libmicrohttpd>=0.9.66)
pkg_check_modules(ZLIB QUIET IMPORTED_TARGET zlib)

file(GLOB http_sources CONFIGURE_DEPENDS kit/http/*.c)
besra_kit_sources(kit/http/absent.c)
besra_optional(microhttpd NEEDS MICROHTTPD_FOUND ZLIB_FOUND DEFINE KIT_HAS_MICROHTTPD
  SOURCES ${http_sources} INCLUDE ${MICROHTTPD_INCLUDE_DIRS} LINK PkgConfig::ZLIB
  OTHERWISE "libmicrohttpd-dev or zlib1g-dev is missing, so serving and the preview will be refused")

# Lets a target's C say #include <NAME.inc>, for the bytes of a page as an array's initialiser.
function(besra_embed target path)
  get_filename_component(name ${path} NAME)
  file(READ ${path} bytes HEX)
  string(REGEX REPLACE "(..)" "0x\\1," bytes "${bytes}")
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/embedded/${name}.inc CONTENT "${bytes}\n")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
  target_include_directories(${target} PRIVATE ${PROJECT_BINARY_DIR}/embedded)
endfunction()
