"""The only package that imports SGLang."""
