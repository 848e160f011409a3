"""The libraries that the default install lacks."""

from importlib.util import find_spec

from pipeline.errors import PipelineError


def require(*modules: str) -> None:
    """Looks without importing, which takes seconds for some of them."""
    if missing := [module for module in modules if find_spec(module) is None]:
        raise PipelineError(
            f'the pretrained modality needs {", ".join(missing)}; install the extra with: pip install ".[pretrained]"'
        )
