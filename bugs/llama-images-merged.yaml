version: 1
runtime: llama.cpp
harm: wrong-answer
symptom: Two images of one size follow each other, under a Qwen projector.
cause: They are merged as two frames of a video.
needs: a projector
seen_on: [0.3.27, 0.3.34, 0.3.35]
fixed_in: 0.3.36
