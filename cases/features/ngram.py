"""The options of NGRAM."""

from specdiff.cases.features.record import setting, switch

FEATURES = (
    setting(
        "trie_depth",
        "the longest run that is remembered; 0 is 18",
        "ngram",
        values=lambda case: (2, 3, 4, 6),
        percent=50,
        most=1024,
        rules={"trie_depth must be 2 or more": lambda case: case.trie_depth != 1},
        evidence="oracles",
    ),
    setting("by_frequency", "the match type is `PROB`, not `BFS`", "ngram", percent=40),
    switch(
        "long_prompts",
        "the corpus gets a prompt's last few tokens, as it gets only 1,024 of a real one",
        "a history of ngram",
        lambda case: case.is_history and case.algorithm == "ngram",
        percent=20,
        evidence="oracles",
    ),
)
