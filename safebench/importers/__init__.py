"""Reading the logs of FSRL, OmniSafe and SafePO into run folders."""
