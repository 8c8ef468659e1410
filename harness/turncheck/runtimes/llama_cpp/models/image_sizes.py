"""What the generated projectors make of an image."""

IMAGE_SIDE, PATCH, POOL = 32, 4, 2  # pixels, pixels and patches
IMAGE_TOKENS = (IMAGE_SIDE // PATCH // POOL) ** 2
GRID_PROJECTOR = "grid-projector"  # the name of the one whose tokens have rows and columns
