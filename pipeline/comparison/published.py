"""Accuracy on USAA, in percent, as printed in Tables 1 and 2 of Zhao, Huang, Wang and Tan (NIPS 2013)."""

from pipeline.comparison.experiment import Cell

_TOPICS = {1: (20, 30, 40, 50, 60), 2: (60, 90, 120, 150, 180)}
_ALL_LABELS = 100  # about what a class of USAA has
_FIGURES: dict[tuple[str | int | None, str], tuple[float, ...] | float] = {
    ("sift", "MedLDA"): (44.72, 44.17, 43.07, 42.80, 40.74),
    ("sift", "gClassRBM"): (45.40, 46.11, 47.08, 46.81, 49.72),
    ("sift", "RTM"): (51.99, 53.09, 55.83, 54.17, 54.03),
    ("stip", "MedLDA"): (37.28, 38.93, 40.85, 39.75, 41.54),
    ("stip", "gClassRBM"): (42.39, 42.25, 42.39, 41.70, 43.35),
    ("stip", "RTM"): (48.29, 49.11, 50.62, 51.71, 51.17),
    ("mfcc", "MedLDA"): (34.71, 38.55, 41.15, 41.98, 38.27),
    ("mfcc", "gClassRBM"): (41.70, 43.62, 45.00, 44.31, 43.48),
    ("mfcc", "RTM"): (45.35, 46.67, 48.15, 47.46, 47.33),
    (100, "RTM"): (60.22, 62.69, 63.79, 64.06, 64.72),
    (100, "RS+SVM"): (54.60, 56.10, 57.34, 59.26, 60.63),
    (100, "Direct"): 66.0,
    (100, "SVM-UD+LR"): 65.0,
    (100, "SLAS+LR"): 65.0,
    (10, "RTM"): (38.68, 41.29, 43.48, 43.72, 44.99),
    (10, "RS+SVM"): (23.73, 28.53, 30.59, 33.47, 35.94),
    (10, "Direct"): 29.0,
    (10, "SVM-UD+LR"): 37.0,
    (10, "SLAS+LR"): 40.0,
}


def published_accuracy(cell: Cell) -> float | None:
    """From 0 to 1, if the paper has this cell."""
    panel = cell.panel
    setting = panel.modality if panel.table == 1 else panel.labels_per_class or _ALL_LABELS
    figures = _FIGURES.get((setting, cell.method))
    figure = (
        dict(zip(_TOPICS[panel.table], figures, strict=True)).get(cell.topics or 0)
        if isinstance(figures, tuple)
        else figures
    )
    return figure and round(figure / 100, 4)
