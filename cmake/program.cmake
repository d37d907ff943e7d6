# The besra program and the examples. Each library beyond libc is optional.

set(BESRA_WITHOUT "" CACHE STRING "Libraries to leave out: jpeg;png;webp;fonts;ffmpeg;curl")
find_package(PkgConfig QUIET)
find_package(JPEG QUIET)
find_package(PNG QUIET)
find_package(Freetype QUIET)
find_package(Fontconfig QUIET)
if(PKG_CONFIG_FOUND)
  pkg_check_modules(WEBP QUIET IMPORTED_TARGET libwebp)
  pkg_check_modules(DOWNLOAD QUIET IMPORTED_TARGET libcurl>=7.62 jansson)
  pkg_check_modules(FFMPEG QUIET libavformat>=58.29 libavcodec libavutil libswscale)
endif()

# Builds SOURCES into the target if all of NEEDS are true, and otherwise says what is lost.
function(besra_optional target name)
  cmake_parse_arguments(PARSE_ARGV 2 with "" "DEFINE;OTHERWISE" "NEEDS;SOURCES;LINK;INCLUDE")
  if(name IN_LIST BESRA_WITHOUT)
    return()
  endif()
  foreach(need ${with_NEEDS})
    if(NOT ${need})
      message(WARNING "${with_OTHERWISE}")
      return()
    endif()
  endforeach()
  target_sources(${target} PRIVATE ${with_SOURCES})
  target_compile_definitions(${target} PRIVATE ${with_DEFINE})
  target_include_directories(${target} SYSTEM PRIVATE ${with_INCLUDE})
  target_link_libraries(${target} PRIVATE ${with_LINK})
endfunction()

add_library(besra_media STATIC media/bmp.c media/draw.c media/exif.c media/files.c media/font.c
  media/gpu_jpeg.c media/image.c media/jpeg_outline.c media/jpeg_scan.c media/video_absent.c)
target_include_directories(besra_media PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(besra_media PUBLIC besra_internal m Threads::Threads ${CMAKE_DL_LIBS})
besra_optional(besra_media jpeg NEEDS JPEG_FOUND DEFINE MEDIA_HAS_JPEG
  SOURCES media/jpeg.c LINK JPEG::JPEG
  OTHERWISE "libjpeg-dev is missing, so the program will refuse JPEG files")
besra_optional(besra_media png NEEDS PNG_FOUND DEFINE MEDIA_HAS_PNG
  SOURCES media/png.c LINK PNG::PNG
  OTHERWISE "libpng-dev is missing, so the program will refuse PNG files")
besra_optional(besra_media webp NEEDS WEBP_FOUND DEFINE MEDIA_HAS_WEBP
  SOURCES media/webp.c LINK PkgConfig::WEBP
  OTHERWISE "libwebp-dev or pkg-config is missing, so the program will refuse WebP files")
besra_optional(besra_media ffmpeg NEEDS FFMPEG_FOUND DEFINE MEDIA_HAS_FFMPEG
  SOURCES media/ffmpeg.c media/video_colour.c media/video_read.c media/video_write.c
  INCLUDE ${FFMPEG_INCLUDE_DIRS}
  OTHERWISE "libavformat-dev, libswscale-dev or pkg-config is missing, so the program will refuse video")
besra_optional(besra_media fonts NEEDS FREETYPE_FOUND Fontconfig_FOUND DEFINE MEDIA_HAS_FONTS
  LINK Freetype::Freetype Fontconfig::Fontconfig
  OTHERWISE "libfreetype-dev or libfontconfig-dev is missing, so --save will draw no labels")

add_library(besra_hub STATIC hub/cache.c hub/common.c hub/digest.c hub/find.c hub/models.c)
target_include_directories(besra_hub PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(besra_hub PUBLIC besra_internal Threads::Threads)
besra_optional(besra_hub curl NEEDS DOWNLOAD_FOUND DEFINE HUB_CAN_DOWNLOAD
  SOURCES hub/download.c hub/http.c hub/repository.c LINK PkgConfig::DOWNLOAD
  OTHERWISE "libcurl4-openssl-dev, libjansson-dev or pkg-config is missing, so no model can be downloaded")

file(GLOB_RECURSE cli_sources CONFIGURE_DEPENDS cli/*.c)
add_executable(besra_program ${cli_sources})
set_target_properties(besra_program PROPERTIES OUTPUT_NAME besra)
target_link_libraries(besra_program PRIVATE besra_media besra_hub)

if(BESRA_TESTS)
  add_executable(jpeg_verdicts tests/c/jpeg_verdicts.c)
  target_link_libraries(jpeg_verdicts PRIVATE besra_media)
endif()

file(GLOB examples CONFIGURE_DEPENDS examples/*.c)
foreach(source ${examples})
  get_filename_component(name ${source} NAME_WE)
  add_executable(example_${name} ${source})
  target_link_libraries(example_${name} PRIVATE besra m)
endforeach()
