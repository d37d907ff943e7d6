"""Besra on Ray Data, for jobs beyond one machine."""

import importlib.util

if not importlib.util.find_spec("ray") or not importlib.util.find_spec("pyarrow"):
    raise ImportError("besra.ray needs Ray Data; install it with: pip install 'ray[data]'")

from ._listing import list_images
from ._stage import SCHEMA, Detect, detect

__all__ = ["SCHEMA", "Detect", "detect", "list_images"]
