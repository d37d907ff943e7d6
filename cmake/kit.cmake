# libbesra-kit: media, downloads, formats, evaluation and the pipeline, over the public API.

set(BESRA_WITHOUT "" CACHE STRING
  "Libraries to leave out: jpeg;png;exif;webp;tiff;heif;fonts;ffmpeg;avfilter;curl;microhttpd;xml")
find_package(PkgConfig QUIET)
if(PKG_CONFIG_FOUND)
  pkg_check_modules(KIT QUIET IMPORTED_TARGET jansson libcrypto yajl yaml-0.1)
endif()
if(NOT KIT_FOUND)
  message(FATAL_ERROR "The kit needs pkg-config, libjansson-dev, libssl-dev, libyajl-dev and "
    "libyaml-dev. Install them, or build libbesra alone with -DBESRA_KIT=OFF.")
endif()

add_library(besra_kit_objects OBJECT)
target_include_directories(besra_kit_objects PRIVATE include kit src)
target_link_libraries(besra_kit_objects PUBLIC PkgConfig::KIT m Threads::Threads ${CMAKE_DL_LIBS})

# Adds the files that match the patterns, from the project's root.
function(besra_kit_sources)
  file(GLOB sources CONFIGURE_DEPENDS ${ARGN})
  target_sources(besra_kit_objects PRIVATE ${sources})
endfunction()

# Builds SOURCES into the kit if all of NEEDS are true, and otherwise says what is lost.
function(besra_optional name)
  cmake_parse_arguments(PARSE_ARGV 1 with "" "DEFINE;OTHERWISE" "NEEDS;SOURCES;LINK;INCLUDE")
  if(name IN_LIST BESRA_WITHOUT)
    return()
  endif()
  foreach(need ${with_NEEDS})
    if(NOT ${need})
      message(WARNING "${with_OTHERWISE}")
      return()
    endif()
  endforeach()
  target_sources(besra_kit_objects PRIVATE ${with_SOURCES})
  target_compile_definitions(besra_kit_objects PRIVATE ${with_DEFINE})
  target_include_directories(besra_kit_objects SYSTEM PRIVATE ${with_INCLUDE})
  target_link_libraries(besra_kit_objects PUBLIC ${with_LINK})
endfunction()

besra_kit_sources(kit/base/*.c kit/eval/*.c kit/eval/*/*.c kit/formats/datasets/*.c
  kit/formats/labels/*.c kit/pipeline/*.c)
pkg_check_modules(XML QUIET libxml-2.0)
besra_optional(xml NEEDS XML_FOUND DEFINE KIT_HAS_XML INCLUDE ${XML_INCLUDE_DIRS}
  OTHERWISE "libxml2-dev is missing, so VOC's and CVAT's labels will be refused")
pkg_check_modules(CURL QUIET IMPORTED_TARGET libcurl>=7.66)
besra_optional(curl NEEDS CURL_FOUND DEFINE KIT_HAS_CURL LINK PkgConfig::CURL
  OTHERWISE "libcurl4-openssl-dev is missing, so HTTP and TLS addresses will be refused")
include(kit/media/pictures.cmake)
include(kit/media/video/video.cmake)
include(kit/hub/hub.cmake)
include(kit/http/http.cmake)
include(kit/formats/formats.cmake)
include(kit/formats/preview/preview.cmake)

# For the program, Python and the tests, which carry both libraries inside them.
add_library(besra_kit_internal STATIC)
target_include_directories(besra_kit_internal INTERFACE kit src)
target_link_libraries(besra_kit_internal PUBLIC besra_kit_objects besra_internal)

# Both libraries hold a private copy of src/base, so that neither exports it.
add_library(besra_kit SHARED $<TARGET_OBJECTS:besra_base>)
set_target_properties(besra_kit PROPERTIES OUTPUT_NAME besra-kit EXPORT_NAME kit INSTALL_RPATH $ORIGIN
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
target_link_libraries(besra_kit PUBLIC besra PRIVATE besra_kit_objects)
if(NOT BESRA_SANITIZE)
  target_link_options(besra_kit PRIVATE -Wl,--no-undefined)
endif()
