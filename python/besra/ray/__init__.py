"""Besra on Ray Data, for jobs beyond one machine."""

import importlib.util

if not importlib.util.find_spec("ray") or not importlib.util.find_spec("pyarrow"):
    raise ImportError("besra.ray needs Ray Data; install it with: pip install 'ray[data]'")

from ._listing import list_images, list_sources
from ._stage import SCHEMA, Detect, DetectVideos, detect

__all__ = ["SCHEMA", "Detect", "DetectVideos", "detect", "list_images", "list_sources"]
