"""From chunks to batches: column roles, canonical values, hashes, bins, crosses and labels."""
