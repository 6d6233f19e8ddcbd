"""Loopback stand-ins for the Azure services that have no emulator."""
