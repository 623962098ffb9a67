"""How many cuts are found on their very frame, beside PySceneDetect."""
