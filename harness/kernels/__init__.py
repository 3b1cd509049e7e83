"""The lowest kernel calls: their description, and pure-torch stand-ins for them."""
