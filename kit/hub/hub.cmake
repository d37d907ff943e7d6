# Models by name, and their downloads.
pkg_check_modules(CURL QUIET IMPORTED_TARGET libcurl>=7.62)

besra_kit_sources(kit/hub/cache.c kit/hub/common.c kit/hub/digest.c kit/hub/find.c
  kit/hub/hub.c kit/hub/models.c)
besra_optional(curl NEEDS CURL_FOUND DEFINE HUB_CAN_DOWNLOAD
  SOURCES kit/hub/download.c kit/hub/http.c kit/hub/repository.c LINK PkgConfig::CURL
  OTHERWISE "libcurl4-openssl-dev is missing, so no model can be downloaded")
