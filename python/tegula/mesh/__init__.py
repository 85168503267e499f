"""Meshes: orders of devices in which collectives travel over short links."""

from tegula.mesh._clients import initialize, shutdown
from tegula.mesh._mesh import Hops, Mesh, create_mesh
from tegula.mesh._topology import Topology

__all__ = ["Hops", "Mesh", "Topology", "create_mesh", "initialize", "shutdown"]
