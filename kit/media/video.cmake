# Video, through FFmpeg's libraries.
pkg_check_modules(FFMPEG QUIET libavformat>=58.29 libavcodec libavutil libswscale)

besra_kit_sources(kit/media/video.c kit/media/video_absent.c)
besra_optional(ffmpeg NEEDS FFMPEG_FOUND DEFINE MEDIA_HAS_FFMPEG
  SOURCES kit/media/ffmpeg.c kit/media/video_colour.c kit/media/video_read.c kit/media/video_write.c
  INCLUDE ${FFMPEG_INCLUDE_DIRS}
  OTHERWISE "libavformat-dev or libswscale-dev is missing, so video will be refused")
