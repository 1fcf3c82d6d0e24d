"""What compiled code calls: values, tags, guards, the library, and one agent's facts and trace."""
