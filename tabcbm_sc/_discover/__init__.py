"""Find gene programs in class means, to start training from. NumPy only."""
