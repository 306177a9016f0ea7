"""Arrays, frames, files and Dask collections, each read as batches of named columns."""
