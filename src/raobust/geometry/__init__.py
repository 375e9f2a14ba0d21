"""The sphere, checked quadrature and Fisher metrics: arrays in, arrays out."""
