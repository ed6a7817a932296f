"""Commands, settings and wiring. Commands import their work lazily, so that --help stays quick."""
