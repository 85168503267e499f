"""Tegula's benchmark. docs/performance.md describes the method and the commands."""
