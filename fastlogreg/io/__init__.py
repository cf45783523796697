"""Reading files, frames and streams into chunks of rows, and writing scores."""
