# Picture formats and drawing. libtiff, libheif, libwebpdemux and libavcodec are loaded on first use.
find_package(JPEG QUIET)
find_package(PNG QUIET)
find_package(Freetype QUIET)
find_package(Fontconfig QUIET)
pkg_check_modules(EXIF QUIET IMPORTED_TARGET libexif)
pkg_check_modules(WEBP QUIET IMPORTED_TARGET libwebp)
pkg_check_modules(TIFF QUIET libtiff-4>=4.5)
pkg_check_modules(HEIF QUIET libheif>=1.12)
pkg_check_modules(AVCODEC QUIET libavcodec>=58.54 libavutil)

set(pictures kit/media/pictures)
besra_kit_sources(kit/media/picture.c kit/media/gpu_jpeg.c kit/media/drawing/*.c kit/media/results/*.c
  ${pictures}/containers.c ${pictures}/exif.c ${pictures}/files.c ${pictures}/formats.c
  ${pictures}/jpeg_scan.c ${pictures}/samples.c ${pictures}/transfer.c)
besra_optional(exif NEEDS EXIF_FOUND DEFINE MEDIA_HAS_EXIF LINK PkgConfig::EXIF
  OTHERWISE "libexif-dev is missing, so pictures with EXIF data will be refused")
besra_optional(jpeg NEEDS JPEG_FOUND DEFINE MEDIA_HAS_JPEG
  SOURCES ${pictures}/jpeg.c LINK JPEG::JPEG
  OTHERWISE "libjpeg-dev is missing, so JPEG files will be refused")
besra_optional(png NEEDS PNG_FOUND DEFINE MEDIA_HAS_PNG
  SOURCES ${pictures}/png.c LINK PNG::PNG
  OTHERWISE "libpng-dev is missing, so PNG files will be refused")
besra_optional(webp NEEDS WEBP_FOUND DEFINE MEDIA_HAS_WEBP
  SOURCES ${pictures}/webp.c LINK PkgConfig::WEBP
  OTHERWISE "libwebp-dev is missing, so WebP files will be refused")
besra_optional(tiff NEEDS TIFF_FOUND DEFINE MEDIA_HAS_TIFF
  SOURCES ${pictures}/tiff.c INCLUDE ${TIFF_INCLUDE_DIRS}
  OTHERWISE "libtiff-dev 4.5 or later is missing, so TIFF files will be refused")
besra_optional(heif NEEDS HEIF_FOUND DEFINE MEDIA_HAS_HEIF
  SOURCES ${pictures}/heif.c INCLUDE ${HEIF_INCLUDE_DIRS}
  OTHERWISE "libheif-dev is missing, so HEIC and AVIF files will be refused")
besra_optional(ffmpeg NEEDS AVCODEC_FOUND DEFINE MEDIA_HAS_AVCODEC
  SOURCES ${pictures}/avcodec.c INCLUDE ${AVCODEC_INCLUDE_DIRS}
  OTHERWISE "libavcodec-dev is missing, so BMP, GIF and Netpbm files will be refused")
besra_optional(fonts NEEDS FREETYPE_FOUND Fontconfig_FOUND DEFINE MEDIA_HAS_FONTS
  LINK Freetype::Freetype Fontconfig::Fontconfig
  OTHERWISE "libfreetype-dev or libfontconfig-dev is missing, so no labels will be drawn")
