"""The parts of `synth_scrna`. They take and return arrays."""
