"""From paths, frames and streams to chunks: columns as byte spans or Arrow arrays."""
