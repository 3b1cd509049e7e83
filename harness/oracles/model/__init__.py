"""The oracles of a history on real classes, which must agree with their own plainest run."""
