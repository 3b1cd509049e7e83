"""The lowest kernel calls: their description, and pure-torch stand-ins for them."""

ACTS_FOR_CODE_UNDER_TEST = True
