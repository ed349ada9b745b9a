"""What both the analysis and the tracer know of code: its bytecode, captures and callees."""
