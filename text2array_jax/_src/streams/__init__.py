"""Streams: sources as blocks, their buffers and cursors, and the mixer."""
