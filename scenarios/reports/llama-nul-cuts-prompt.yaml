version: 1
description: With a projector, the text after a NUL character never reaches the model.
runtime: llama.cpp
steps:
  - {user: {filler: 100}, image: 1}
  - {user: "Before\0after."}
