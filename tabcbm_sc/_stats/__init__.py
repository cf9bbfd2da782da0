"""Statistics on arrays that several tools share."""
