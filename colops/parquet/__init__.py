"""Parquet. The host reads footers and page headers; kernels do everything else."""
