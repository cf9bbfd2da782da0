"""Find the gene programs that explain a label, with Tabular Concept Bottleneck Models."""
