# Video, through FFmpeg's libraries. They are loaded at run time, so only their headers are needed.
pkg_check_modules(FFMPEG QUIET libavformat>=58.29 libavcodec libavutil libswresample libswscale)
pkg_check_modules(AVFILTER QUIET libavfilter)

set(here kit/media/video)
besra_kit_sources(${here}/absent.c ${here}/samples.c)
besra_optional(ffmpeg NEEDS FFMPEG_FOUND DEFINE MEDIA_HAS_FFMPEG
  SOURCES ${here}/continuity.c ${here}/damage.c ${here}/decoder.c ${here}/demuxer.c
    ${here}/ffmpeg.c ${here}/frame.c ${here}/gpu.c ${here}/input.c ${here}/network_absent.c
    ${here}/nvdec.c ${here}/segments.c ${here}/session.c ${here}/sound.c ${here}/sound_track.c
    ${here}/tone_map.c ${here}/video.c ${here}/writer.c
  INCLUDE ${FFMPEG_INCLUDE_DIRS}
  OTHERWISE "libavformat-dev or libswscale-dev is missing, so video will be refused")
if(FFMPEG_FOUND AND NOT "ffmpeg" IN_LIST BESRA_WITHOUT)
  if(CURL_FOUND AND NOT "curl" IN_LIST BESRA_WITHOUT)
    besra_kit_sources(${here}/http.c ${here}/request.c ${here}/tunnel.c)
  endif()
  besra_optional(avfilter NEEDS AVFILTER_FOUND DEFINE MEDIA_HAS_TONE_MAPPING
    INCLUDE ${AVFILTER_INCLUDE_DIRS}
    OTHERWISE "libavfilter-dev is missing, so HDR video will be refused")
endif()
