"""Stock TensorBoard over the database."""
