"""One module for each runtime, with a `build(context)` function, and the helpers that they share."""
