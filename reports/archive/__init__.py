"""The report form, and the archive in which long reports land."""
