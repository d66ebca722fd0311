# Sourced by the scripts that start peers. These variables would keep the BLAS of R, NumPy and PyTorch
# from choosing the kernels for this processor.
unset OPENBLAS_CORETYPE OPENBLAS_L2_SIZE
