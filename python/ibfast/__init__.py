from ibfast.kernels import circular_conv, circular_conv_backward
def info(): return {"simd": "avx2"}
