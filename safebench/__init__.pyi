from safebench.common.errors import RunError as RunError
from safebench.common.errors import UsageError as UsageError
from safebench.evaluation.certificate import certify as certify
from safebench.evaluation.certificate import evaluate as evaluate
from safebench.evaluation.check import check as check
from safebench.evaluation.controller_run import score as score
from safebench.evaluation.export import export as export
from safebench.harness.stress import stress as stress
from safebench.policy.files import load_policy as load_policy
from safebench.report.build import report as report
from safebench.report.comparison import compare as compare
from safebench.report.frames import load_results as load_results
from safebench.runs.results import Result as Result
from safebench.tasks.gymnasium_api import make as make
from safebench.tasks.gymnasium_api import make_vec as make_vec
from safebench.tasks.navigation.declaration import NavigationTask as NavigationTask
from safebench.training.api import calibrate as calibrate
from safebench.training.api import make_trainer as make_trainer
from safebench.training.api import train as train
from safebench.training.building import load_algorithm as load_algorithm
from safebench.training.epochs import Epoch as Epoch
from safebench.training.goals import GoalTrainer as GoalTrainer
from safebench.training.trainers import OffPolicyTrainer as OffPolicyTrainer
from safebench.training.trainers import OnPolicyTrainer as OnPolicyTrainer
from safebench.tuning.api import tune as tune

__version__: str
