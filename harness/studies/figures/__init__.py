"""`specdiff benchmark --rows`: times whole commands, beside another version of specdiff."""
