"""The models that the paper compares RTM with, as scikit-learn estimators. Rows with y == -1 are unlabelled."""

from rtm.baselines import Direct
from rtm.comparison.attributes import SLAS, AttributeSVMs
from rtm.comparison.class_rbm import GenerativeClassRBM
from rtm.comparison.lda import LDASVM, MedLDA
from rtm.comparison.tuning import Tuned
from rtm.comparison.two_stage import ReplicatedSoftmaxSVM

__all__ = ["LDASVM", "SLAS", "AttributeSVMs", "Direct", "GenerativeClassRBM", "MedLDA", "ReplicatedSoftmaxSVM", "Tuned"]
