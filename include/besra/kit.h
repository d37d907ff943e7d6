/* libbesra-kit: all of a job around the engine, from files and streams to stored results. Like
 * libbesra, it never prints or exits, and besra.h's rules of compatibility hold for it too. */
#ifndef BESRA_KIT_H
#define BESRA_KIT_H

#include <besra/kit/calibrate.h>
#include <besra/kit/eval.h>
#include <besra/kit/files.h>
#include <besra/kit/formats.h>
#include <besra/kit/http.h>
#include <besra/kit/hub.h>
#include <besra/kit/job.h>
#include <besra/kit/picture.h>
#include <besra/kit/pipeline.h>
#include <besra/kit/record.h>
#include <besra/kit/tracking.h>
#include <besra/kit/video.h>

#endif
