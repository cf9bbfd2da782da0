"""Find programs in class means, to start training from. Knows arrays, and needs no Keras."""
