# Models by name, and their downloads.
besra_kit_sources(kit/hub/entry.c kit/hub/hub.c kit/hub/models.c kit/hub/text.c)
if(CURL_FOUND AND NOT "curl" IN_LIST BESRA_WITHOUT)
  besra_kit_sources(kit/hub/download.c kit/hub/fetch.c kit/hub/http.c kit/hub/repository.c
    kit/hub/settings.c)
endif()
