"""Histories on SGLang's real classes of target and draft."""
