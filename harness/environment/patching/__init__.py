"""Source patches that live in memory."""
