"""This machine, the SGLang tree under test, and the patches applied to it."""
