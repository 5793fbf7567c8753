from . import perfusion as perfusion
from .base.errors import InputError as InputError
from .workflows.demo import run_demo as run_demo
from .workflows.inspection import inspect_export as inspect_export
from .workflows.perfusion import analyse_perfusion as analyse_perfusion
from .workflows.result import PerfusionResult as PerfusionResult
from .workflows.settings import Settings as Settings
