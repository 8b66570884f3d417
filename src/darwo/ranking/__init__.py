"""The maths of ranking one impression. No I/O and no platform."""
