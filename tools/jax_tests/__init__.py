"""Runs JAX's own Pallas tests, from a checkout of JAX, under stock JAX or under Tegula."""
