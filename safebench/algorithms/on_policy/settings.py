from safebench.algorithms.settings import Settings
from safebench.parsing import Float


class PPOSettings(Settings):
    lr: Float = 1e-3


class PPOLagSettings(PPOSettings):
    pass
