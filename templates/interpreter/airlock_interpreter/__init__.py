"""The code interpreter of the E2B API. It runs inside a sandbox, on Jupyter kernels."""
