"""What the camera, dsp and neuro processes share."""
