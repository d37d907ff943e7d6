# Picture formats and drawing.
find_package(JPEG QUIET)
find_package(PNG QUIET)
find_package(Freetype QUIET)
find_package(Fontconfig QUIET)
pkg_check_modules(WEBP QUIET IMPORTED_TARGET libwebp)

besra_kit_sources(kit/media/bmp.c kit/media/draw.c kit/media/exif.c kit/media/files.c
  kit/media/font.c kit/media/gpu_jpeg.c kit/media/image.c kit/media/jpeg_outline.c
  kit/media/jpeg_scan.c kit/media/picture.c)
besra_optional(jpeg NEEDS JPEG_FOUND DEFINE MEDIA_HAS_JPEG
  SOURCES kit/media/jpeg.c LINK JPEG::JPEG
  OTHERWISE "libjpeg-dev is missing, so JPEG files will be refused")
besra_optional(png NEEDS PNG_FOUND DEFINE MEDIA_HAS_PNG
  SOURCES kit/media/png.c LINK PNG::PNG
  OTHERWISE "libpng-dev is missing, so PNG files will be refused")
besra_optional(webp NEEDS WEBP_FOUND DEFINE MEDIA_HAS_WEBP
  SOURCES kit/media/webp.c LINK PkgConfig::WEBP
  OTHERWISE "libwebp-dev is missing, so WebP files will be refused")
besra_optional(fonts NEEDS FREETYPE_FOUND Fontconfig_FOUND DEFINE MEDIA_HAS_FONTS
  LINK Freetype::Freetype Fontconfig::Fontconfig
  OTHERWISE "libfreetype-dev or libfontconfig-dev is missing, so no labels will be drawn")
