"""SAC for a range of limits at once.

safebench train --algo examples/sac_frontier.py:SACFrontier --task TASK --out runs/sac
"""

from safebench.extend import SAC, Frontier, FrontierSettings, SACSettings


class SACFrontierSettings(SACSettings, FrontierSettings):
    pass


class SACFrontier(Frontier, SAC):
    settings: SACFrontierSettings
