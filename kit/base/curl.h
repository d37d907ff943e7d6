/* libcurl, set up alike for downloads and for video. Only for builds that have it. */
#ifndef KIT_BASE_CURL_H
#define KIT_BASE_CURL_H

#include <curl/curl.h>

/* A handle that leaves signals alone, and trusts the authorities that the environment names as
 * well as the system's. NULL on failure. */
CURL *kit_curl_create(void);

#endif
