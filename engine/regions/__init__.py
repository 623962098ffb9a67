"""The kinds of model that say where: phrases on an image's boxes, and moving regions in video."""
