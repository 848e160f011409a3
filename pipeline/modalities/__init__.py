"""One module per kind of evidence. `pipeline.settings.Features` registers them.

Every run imports these modules for their settings, so they import OpenCV and numba only where those are used.
"""
