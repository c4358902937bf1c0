"""Text in, cleared text or a verdict out."""
