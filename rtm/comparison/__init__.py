"""The models that the paper compares RTM with, as scikit-learn estimators. Rows with y == -1 are unlabelled."""

from rtm.comparison.attributes import SLAS, AttributeSVMs
from rtm.comparison.class_rbm import GenerativeClassRBM
from rtm.comparison.direct import Direct
from rtm.comparison.lda import LDASVM
from rtm.comparison.med_lda import MedLDA
from rtm.comparison.rs_svm import ReplicatedSoftmaxSVM
from rtm.comparison.tuning import Tuned

__all__ = ["LDASVM", "SLAS", "AttributeSVMs", "Direct", "GenerativeClassRBM", "MedLDA", "ReplicatedSoftmaxSVM", "Tuned"]
