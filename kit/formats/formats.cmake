# Result writers, saved files and the preview.
pkg_check_modules(MICROHTTPD QUIET libmicrohttpd>=0.9.66)

besra_kit_sources(kit/formats/*.c kit/formats/preview/absent.c)
besra_optional(microhttpd NEEDS MICROHTTPD_FOUND DEFINE KIT_HAS_MICROHTTPD
  SOURCES kit/formats/preview/preview.c INCLUDE ${MICROHTTPD_INCLUDE_DIRS}
  OTHERWISE "libmicrohttpd-dev is missing, so the preview will be refused")
