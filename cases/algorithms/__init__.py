"""The speculative algorithms, by the name that `Case.algorithm` holds."""

from specdiff.cases.algorithms.blocks import DFLASH, DSPARK
from specdiff.cases.algorithms.eagle import EAGLE, EAGLE3, FROZEN_KV_MTP, MULTI_LAYER, STANDALONE
from specdiff.cases.algorithms.ngram import NGRAM
from specdiff.cases.algorithms.uno import UNO

_ALL = (EAGLE, EAGLE3, STANDALONE, MULTI_LAYER, FROZEN_KV_MTP, NGRAM, DFLASH, DSPARK, UNO)
ALGORITHMS = {algorithm.name: algorithm for algorithm in _ALL}
