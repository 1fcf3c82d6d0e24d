"""What crosses a wire or lands in a file: records, operations, canonical bytes. No I/O, no Trio."""
