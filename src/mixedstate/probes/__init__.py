"""Plain arrays in; fitted maps, scores and the verdict out."""
