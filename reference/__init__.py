"""What is right: attention over logical tokens, with no notion of pages, slots or SGLang."""
