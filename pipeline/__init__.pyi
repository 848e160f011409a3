from .api import Evaluation as Evaluation
from .api import VideoClassifier as VideoClassifier
from .api import evaluate as evaluate
from .api import train as train
from .errors import PipelineError as PipelineError
from .errors import PipelineWarning as PipelineWarning
from .formats.predictions import Predictions as Predictions
from .modalities.kernels.interest_points import stip_features as stip_features
