"""Reading the database: status, DataFrames, aggregation, export and plots."""
