"""A policy as it acts, with no torch. `acting` says how, once, for all that run a policy."""
