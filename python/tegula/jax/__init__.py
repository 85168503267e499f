"""Importing this module makes JAX compile its Pallas kernels with Tegula on the CPU."""
