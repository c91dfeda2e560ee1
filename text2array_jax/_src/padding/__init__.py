"""From columns to padded Arrays, on the host or a device."""
