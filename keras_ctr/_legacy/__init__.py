"""All that serves only files and programs from earlier format versions."""
